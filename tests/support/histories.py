"""Git histories of a small C library with planted faults, and a job that tests it."""

import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.rows import add_row, write_rows

KERNELS = ("k0", "k1", "k2")
"""Each has a func case of its own name, and a perf case with `_perf` added."""

# Work and scale are read at run time, because moving a kernel's instructions changes its speed.
_KERNEL = """\
volatile double {name}_work = {work}, {name}_scale = {scale:.7f};
void {name}(const float *x, const float *y, float *out, long n) {{
    float scale = {name}_scale;
    long again = n * {name}_work - n;
    for (long left = n + again; left > 0; left -= n) {{
        for (long i = 0; i < n && i < left; i++) out[i] = (x[i] + y[i]) * scale;
    }}
    {ending}
}}
"""
_PLUGIN = """\
import ctypes, functools, os
import torch
import farm

@functools.cache
def library():
    return ctypes.CDLL(os.environ.get("KERNELS") or os.environ["FARM_BUILD"] + "/out/libk.so")

@farm.implementation("ElewiseOperation", provider="kernels")
def add(inputs, params):
    x, y = (each.contiguous() for each in inputs)
    out = torch.empty_like(x)
    pointers = (ctypes.c_void_p(each.data_ptr()) for each in (x, y, out))
    library()[params["kernel"]](*pointers, ctypes.c_long(x.numel()))
    return [out]
"""
_JOB = """\
cases: cases.csv
plugins: plugin.py
provider: kernels
device: cpu
source:
  repo: repo
  build: mkdir out && cc -O1 -falign-functions=4096 -shared -fPIC -o out/libk.so all.c
  artifacts: out/*.so
  cache: cache
  operators: {Elewise: ["src/k*"], Softmax: src/softmax.c}
"""


@dataclass(frozen=True)
class Fault:
    kind: str
    """`status`, `crash`, `precision` or `latency`."""
    kernel: str = "k0"
    slowdown: float = 1.5


@dataclass
class Planned:
    parents: list[int]
    faults: list[Fault] = field(default_factory=list)
    """Its descendants inherit them."""
    builds: bool = True


def line(count):
    return [Planned([number - 1] if number else []) for number in range(count)]


def random_history(seed, count=64, faults=None):
    """A history with merges and commits that do not build. A culprit and its parents build."""
    draw, plan = random.Random(seed), line(1)
    while len(plan) < count:
        main, length = len(plan) - 1, draw.randint(1, 5)
        if draw.random() < 0.12 and len(plan) + length < count:
            fork = draw.choice(sorted(ancestors(plan, main))[-6:])
            plan.append(Planned([fork]))
            plan += [Planned([len(plan) + step - 1]) for step in range(length - 1)]
            plan.append(Planned([main, len(plan) - 1]))
        else:
            plan.append(Planned([main]))
    culprits = draw.sample(range(1, count), faults or draw.randint(1, 3))
    for culprit, kernel in zip(culprits, KERNELS, strict=False):
        kind = draw.choice(["status", "crash", "precision", "precision", "latency", "latency"])
        plan[culprit].faults.append(Fault(kind, kernel, draw.choice([1.3, 1.3, 1.5, 2])))
    needed = {0, count - 1, *culprits, *(p for each in culprits for p in plan[each].parents)}
    for number in draw.sample(sorted(set(range(count)) - needed), count // 16):
        plan[number].builds = False
    return plan


def ancestors(plan, number):
    found = {number}
    for each in range(number, -1, -1):
        if each in found:
            found.update(plan[each].parents)
    return found


def faults_at(plan, number):
    return [fault for each in sorted(ancestors(plan, number)) for fault in plan[each].faults]


def write_project(folder: Path, plan):
    """Writes `job.yaml` and what it names. Returns the hash of each commit."""
    repo = folder / "repo"
    repo.mkdir(parents=True)
    git(repo, "init", "--quiet", "--initial-branch=main")
    stream = "".join(_commit(plan, number) for number in range(len(plan)))
    git(repo, "fast-import", "--quiet", "--export-marks=.git/marks", input=stream)
    git(repo, "reset", "--quiet", "--hard")
    rows = [_row(name, name, "16,64") for name in KERNELS]
    rows += [_row(f"{name}_perf", name, "256,1024", TestType="Performance") for name in KERNELS]
    write_rows(folder / "cases.csv", rows)
    (folder / "plugin.py").write_text(_PLUGIN)
    (folder / "job.yaml").write_text(_JOB)
    marks = dict(map(str.split, (repo / ".git/marks").read_text().splitlines()))
    return [marks[f":{number + 1}"] for number in range(len(plan))]


def git(repo, *arguments, input=None):
    identity = ["-c", "user.name=Test Author", "-c", "user.email=author@example.com"]
    command = ["git", "-C", repo, *identity, *map(str, arguments)]
    return subprocess.run(command, input=input, check=True, capture_output=True, text=True).stdout


def _row(name, kernel, shape, **cells):
    return add_row(name, shape, {"kernel": kernel}, InDType="float;float", **cells)


def _commit(plan, number):
    files = {f"src/{name}.c": _kernel(name, faults_at(plan, number)) for name in KERNELS}
    files["all.c"] = "".join(f'#include "{name}"\n' for name in files) + '#include "src/k.c"\n'
    files["src/k.c"] = f"int revision = {number if plan[number].builds else 'no_such_name'};\n"
    lines = ["commit refs/heads/main", f"mark :{number + 1}"]
    lines.append(f"committer Test Author <author@example.com> {1_700_000_000 + number} +0000")
    lines.append(_data(f"Change {number}"))
    for word, parent in zip(("from", "merge"), plan[number].parents, strict=False):
        lines.append(f"{word} :{parent + 1}")
    lines += [f"M 644 inline {name}\n{_data(text)}" for name, text in files.items()]
    return "\n".join(lines) + "\n"


def _data(text):
    return f"data {len(text)}\n{text}"


def _kernel(name, faults):
    work, scale, ending = 1, 1, ""
    for fault in (fault for fault in faults if fault.kernel == name):
        work *= fault.slowdown if fault.kind == "latency" else 1
        scale += {"precision": 2e-5, "status": 0.5}.get(fault.kind, 0)
        ending += "*(volatile int *)0 = 0;" * (fault.kind == "crash")
    return _KERNEL.format(name=name, work=work, scale=scale, ending=ending)
