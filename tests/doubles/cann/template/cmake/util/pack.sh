#!/bin/bash
# Packs a folder into a self-extracting installer. As in some releases, it arrives not executable.
cat > "$2" <<'HEADER'
if [ "$1" = --noexec ]; then folder=${2#--extract=}; else folder=$(mktemp -d); fi
mkdir -p "$folder" && tail -n +5 "$0" | tar -x -C "$folder"
[ "$1" = --noexec ] || (cd "$folder" && bash install.sh)
exit
HEADER
tar -c -C "$1" . >> "$2"
