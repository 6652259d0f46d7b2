"""`farm compare`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option, track_option
from farm.files.escaping import printable
from farm.reporting.terminal import print_json, print_records, print_table

if TYPE_CHECKING:
    from farm.store.layout import Store

_ENDS = 10


if TYPE_CHECKING:
    from farm.analysis.compare import SocComparison


@main.command()
@click.argument("socs", metavar="SOC_A SOC_B", nargs=2)
@track_option
@store_option
@format_option
def compare(socs: tuple[str, str], track: str, store: "Store", output_format: str) -> None:
    """Set two SoCs side by side. A speedup is A's latency over B's.

    \b
    Examples:
      farm compare Ascend910B Ascend950
      farm compare 910B 950 --track nightly --format csv
    """
    from farm.analysis.compare import CasePair, compare, soc_among
    from farm.analysis.latest import read_latest
    from farm.analysis.per_case import case_columns
    from farm.store.reading import runs_of

    results = read_latest(store, runs_of(store, track), case_columns()).results
    left, right = (soc_among(results, typed) for typed in socs)
    found = compare(results, left, right)
    if output_format == "json":
        print_json(asdict(found))
    elif output_format == "csv":
        print_records(
            [vars(pair) for pair in found.pairs], "csv", list(CasePair.__dataclass_fields__)
        )
    else:
        _show(found)


def _show(found: "SocComparison") -> None:
    left, right = printable(found.left), printable(found.right)
    click.echo(
        f"{found.paired:,} paired, {found.only_left:,} only on {left}, "
        f"{found.only_right:,} only on {right}"
    )
    if found.geomean_speedup:
        click.echo(f"{right} is {found.geomean_speedup:.3g}x as fast as {left} (geometric mean)")
    if ratio := found.geomean_share_ratio:
        click.echo(f"In share of its own limit, {right} reaches {ratio:.3g}x of what {left} does")
    if found.slower:
        click.echo(
            f"Slower on {right}: {found.slower:,}. Of those, slower in share of its own limit too: "
            f"{found.slower_in_share:,}"
        )
    if found.untimed:
        click.echo(f"{found.untimed:,} pairs have no speedup, as a timing was disturbed or unlike")
    timed = sorted((pair for pair in found.pairs if pair.speedup), key=lambda p: p.speedup or 0)
    ends = timed[:_ENDS] + timed[_ENDS:][-_ENDS:]
    erring = [pair for pair in found.pairs if pair.error_difference]
    erring.sort(key=lambda pair: -abs(pair.error_difference or 0))

    shares = ["left_roofline_share", "right_roofline_share"] * bool(found.geomean_share_ratio)

    def of_pairs(*measures: str) -> list[str]:
        return ["case_name", "op", f"left_{measures[0]}", f"right_{measures[0]}", *measures[1:]]

    for title, rows, columns in (
        ("Passing on one side only", found.one_sided, of_pairs("status")),
        ("By operator", found.by_op, None),
        ("By dtype", found.by_dtype, None),
        ("Lowest and highest speedups", ends, of_pairs("latency_us", "speedup", *shares)),
        (
            "Largest differences in error",
            erring[:_ENDS],
            of_pairs("error_ratio", "error_difference"),
        ),
    ):
        if rows:
            print_table([vars(row) for row in rows], columns, title)
    if found.ambiguous:
        names = printable(", ".join(found.ambiguous))
        click.echo(f"\nUnpaired, since their names would pair in more than one way: {names}")
