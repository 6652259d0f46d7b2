"""`farm sim ub`: what a region of the Unified Buffer held."""

from pathlib import Path

import click

from farm.cli.group import Exit
from farm.cli.options import format_option, pairs
from farm.cli.sim import sim
from farm.errors import FarmError
from farm.reporting.terminal import print_records

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = ["float32", "float16", "bfloat16", *_INTEGERS]


def _dtype(name: str) -> str:
    from farm.cases.specs import DType

    if (dtype := str(DType.named(name))) not in _DTYPES:
        raise ValueError(f"choose from {', '.join(_DTYPES)}")
    return dtype


def _address(text: str) -> int:
    if text.lower().startswith("0x"):
        return int(text, 16)
    if not text.isdecimal() or text != str(int(text)):
        raise ValueError(f"{text!r} is not decimal; write a hex address with 0x")
    return int(text)


@sim.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--address", type=_address, default="0", metavar="OFFSET", help="As 0x200 or 512.")
@click.option("--dtype", type=_dtype, default="float32", metavar="NAME", show_default=True)
@click.option("--expected", type=click.Path(path_type=Path), help="A .bin, .npy or text file.")
@click.option("--values", help="The expected values themselves, as 6,3.")
@click.option("--count", type=click.IntRange(min=1), help="Print this many elements instead.")
@click.option("--until", type=int, metavar="CYCLE", help="Leave out later writes.")
@click.option("--compare", default="atb", show_default=True, help="The comparison method.")
@click.option("--tolerance", multiple=True, callback=pairs, metavar="K=V", help="Its options.")
@format_option
def ub(
    path: Path,
    address: int,
    dtype: str,
    expected: Path | None,
    values: str | None,
    count: int | None,
    until: int | None,
    compare: str,
    tolerance: dict[str, str],
    output_format: str,
) -> None:
    """Replay a UB write log, and compare a region with expected values.

    The exit status is 1 if they differ, or if any of the region was never written.

    \b
    Examples:
      farm sim ub core0.veccore0.ub.wr_log.dump --address 0x200 --expected golden.bin
      farm sim ub build/bin/camodel_log --dtype bf16 --count 16
    """
    if [expected, values, count].count(None) != 2:
        raise FarmError("give one of --expected, --values and --count")

    import torch

    from farm.formats.simulator import ub_check
    from farm.formats.simulator.logs.ub import Region, find_write_log, replay
    from farm.outcome import Status
    from farm.precision.rule import Rule

    element: torch.dtype = getattr(torch, dtype)
    log = find_write_log(path)

    def region(elements: int) -> Region:
        replayed = replay(log, address, elements * element.itemsize, until)
        log.report()
        return replayed

    if count:
        print_records(ub_check.listing(region(count), element), output_format)
        return
    if expected:
        due = ub_check.read_values(expected, element)
    else:
        due = ub_check.parse_values(values or "", element, "--values")
    outcome = ub_check.check(region(len(due)), element, due, Rule(compare, tolerance))
    print_records([ub_check.record(outcome)], output_format)
    if outcome.status is not Status.PASSED:
        raise click.exceptions.Exit(Exit.FOUND)
