"""`farm check`."""

import re
import sys
from pathlib import Path

import click

from farm import limits
from farm.cli import diagnosis
from farm.cli.group import Exit, main
from farm.cli.options import format_option, pairs
from farm.reporting.terminal import print_json, print_records

_PATH = click.Path(path_type=Path)


def _shape(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    lengths = re.split(r"\s*[,x*]\s*|\s+", text.strip("[](), ").lower())
    if len(lengths) > limits.RANK or not all(re.fullmatch(r"[0-9]{1,18}", n) for n in lengths):
        raise click.BadParameter("expected lengths such as 512,7168")
    return tuple(map(int, lengths))


@main.command()
@click.argument("actual", type=_PATH)
@click.argument("expected", type=_PATH)
@click.option("--dtype", help="Of ACTUAL, where the file does not say.")
@click.option("--expected-dtype", metavar="DTYPE", help="Of EXPECTED, where it differs.")
@click.option("--shape", callback=_shape, metavar="M,N", help="Of both.")
@click.option("--compare", metavar="METHOD", help="Such as catlass or mixed.  [default: atb]")
@click.option("--tolerance", multiple=True, callback=pairs, metavar="K=V", help="Its options.")
@click.option(
    "--reduction", type=click.IntRange(1), metavar="K", help="Terms summed in each element."
)
@click.option(
    "--third-party", type=_PATH, metavar="FILE", help="What cross_check measures against."
)
@click.option("--plugin", "plugins", type=_PATH, multiple=True, help="Registers comparisons.")
@diagnosis.picture_option
@format_option
def check(
    actual: Path,
    expected: Path,
    dtype: str | None,
    expected_dtype: str | None,
    shape: tuple[int, ...] | None,
    compare: str | None,
    tolerance: dict[str, str],
    reduction: int | None,
    third_party: Path | None,
    plugins: tuple[Path, ...],
    picture: Path | None,
    output_format: str,
) -> None:
    """Compare a tensor with its reference, and diagnose the difference.

    Each is a .npy or .pt file, an ATB dump, or raw elements. The exit status is 1 if they differ.

    \b
    Examples:
      farm check output.npy golden.npy
      farm check c.bin golden.bin --dtype float16 --expected-dtype float32 --shape 256,512
      farm check c.pt golden.pt --compare catlass --reduction 4096 -o errors.svg
    """
    from farm.debugging import checking
    from farm.debugging.explanation import of_outcome

    checking.load_plugins(plugins)
    paths = [actual, expected, *filter(None, [third_party])]
    tensors = checking.load(paths, dtype, expected_dtype, shape)
    found = of_outcome(checking.check(tensors, compare, tolerance, reduction))
    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        print_records([found], "csv")
    else:
        diagnosis.print_diagnosis(found)
    diagnosis.draw(found, picture)
    sys.exit(Exit.GOOD if found["status"] == "passed" else Exit.FOUND)
