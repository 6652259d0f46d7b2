"""Whether the simulator's logs are streamed: flat memory, and time in step with size."""

import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.harness import Figure, Options, farm, main

_LOOP = (
    ("RVECLD", "RV_VLDI", "Vd[1], Sn[6]=0x0, Sn2[7]=0x0, #offset=0, dist:NORAML, ", 9),
    ("RVECEX", "RV_VADD", "Dtype: F32  Vd[2], Vn[1], Vm[2], Pg[0], ", 7),
    ("RVECST", "RV_VSTI", "Vd[2], Sn[24]=0x8100, Sn2[25]=0x0, Pg[0], dist:NORM_B32, ", 9),
)


def measure(options: Options) -> Iterator[Figure]:
    size_mb = 20 if options.quick else 1000
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_logs(folder, size_mb / 4, numbered=True)
        quarter = farm("sim", "latency", folder)
        _write_logs(folder, size_mb, numbered=True)
        costs = {command: farm("sim", command, folder) for command in ("latency", "gaps", "cycles")}
        _write_logs(folder, size_mb, numbered=False)
        costs["latency (A2/A3)"] = farm("sim", "latency", folder)
    for command, cost in costs.items():
        yield Figure(
            f"Memory of sim {command} on {size_mb} MB of logs",
            cost.peak_bytes / 1e6,
            " MB",
            at_most=300,
            note=f"{cost.seconds:.1f} s",
        )
    yield Figure(
        "Time of sim latency on four times the logs",
        costs["latency"].seconds / quarter.seconds,
        at_most=5,
        note=f"{costs['latency'].seconds:.1f} s against {quarter.seconds:.1f} s",
    )


def _write_logs(folder: Path, size_mb: float, *, numbered: bool) -> None:
    """A made-up loop of a load, a sum and a store."""
    with (
        (folder / "core0.veccore0.instr_popped_log.dump").open("w") as issues,
        (folder / "core0.veccore0.instr_log.dump").open("w") as completions,
    ):
        written = 0
        for number in count():
            pipe, mnemonic, operands, latency = _LOOP[number % 3]
            id_ = f"(ID: {number:06d}) " if numbered else ""
            rest = f"(PC: {0x1000 + number % 3 * 4:#x}) {pipe}   : (Binary: 0x80280380) {id_}"
            for log, cycle in ((issues, 6 * number), (completions, 6 * number + latency)):
                written += log.write(f"[info] [{cycle:08d}] {rest}{mnemonic} {operands}\n")
            if written >= size_mb * 1e6:
                return


if __name__ == "__main__":
    main(measure)
