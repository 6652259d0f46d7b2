#!/bin/bash
# Creates the git repository that library.yaml builds. Commit 9 of its 15 has a PLANTED precision
# slip, with which every case still passes. Commit 7 does not build.
set -euo pipefail
repo=$(dirname "$0")/../../demo-library
rm -rf "$repo"
mkdir -p "$repo/src"
cd "$repo"
git init --quiet --initial-branch=main

cat >src/kernels.c <<'END'
#include <math.h>
#define TERMS 9

static float power_of_e(float x) {
    float whole = roundf(x * 1.44269504f), rest = x - whole * 0.69314718f, sum = 1;
    for (int term = TERMS; term > 0; term--) sum = 1 + sum * rest / term;
    return ldexpf(sum, whole);
}

void sigmoid(const float *x, float *y, long n) {
    for (long i = 0; i < n; i++) y[i] = 1 / (1 + power_of_e(-x[i]));
}

void relu(const float *x, float *y, long n) {
    for (long i = 0; i < n; i++) y[i] = fmaxf(x[i], 0);
}
END

for number in $(seq 15); do
  subject="Set the version to $number"
  echo "int version = $number;" >src/version.c
  if [ "$number" = 7 ]; then echo "int version = ;" >src/version.c; fi
  if [ "$number" = 9 ]; then
    subject="Use fewer terms for the exponential (PLANTED)"
    sed -i 's/TERMS 9/TERMS 3/' src/kernels.c
  fi
  git add --all
  git -c user.name="npu-farm demo" -c user.email=demo@example.com -c commit.gpgsign=false \
    commit --quiet --no-verify --message "$subject"
done
