"""`farm lint`, `generate`, `split` and `operators`."""

import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.authoring.lint_issues import LintCheck, LintIssue, Severity
from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option, track_option
from farm.cli.selecting import comma_separated
from farm.errors import FarmError
from farm.files.atomic import replacing
from farm.files.escaping import printable
from farm.files.plugins import plugin_files
from farm.reporting.terminal import print_records
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.store.layout import Store

_FOLDER = click.Path(file_okay=False, path_type=Path)


def _socs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[Soc]:
    named = set(map(Soc.named, comma_separated(context, parameter, values)))
    return [soc for soc in Soc if soc in named] or [Soc.ASCEND_910B, Soc.ASCEND_950]


_soc_option = click.option(
    "--soc",
    "socs",
    multiple=True,
    callback=_socs,
    metavar="SOC",
    help="Whose rules apply.  [default: Ascend910B,Ascend950]",
)


def _load_plugins(
    context: click.Context, parameter: click.Parameter, paths: tuple[Path, ...]
) -> None:
    if paths:
        from farm.execution.user_code import UserFile
        from farm.formats.base import FORMATS

        with redirect_stdout(sys.stderr):
            for path in plugin_files(paths):
                if not any(each.owns_plugin(path) for each in FORMATS.values()):
                    UserFile(path).load()


_plugin_option = click.option(
    "--plugin",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    callback=_load_plugins,
    expose_value=False,
    help="A Python file or folder that registers operators.",
)
_force_option = click.option("--force", is_flag=True, help="Overwrite files that exist.")


@main.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@_soc_option
@_plugin_option
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@format_option
def lint(paths: tuple[Path, ...], socs: list[Soc], strict: bool, output_format: str) -> None:
    """Check case files against the operators' rules. Needs no device.

    Also lists each operator's checks that no negative row reaches.

    \b
    Examples:
      farm lint cases/
      farm lint cases/linear.csv --soc Ascend910B --format json
    """
    from farm.authoring.lint_rules import lint_rules
    from farm.authoring.lint_text import lint_text
    from farm.formats.loading import load

    corpus = load(paths)
    for note in corpus.notes:
        click.echo(printable(note), err=True)
    if not corpus.cases:
        raise FarmError(f"no rows to check in {', '.join(map(str, paths))}")
    issues = [*lint_text(corpus.cases), *lint_rules(corpus.cases, socs)]
    issues.sort(key=lambda issue: (issue.case.source.path, issue.case.line))
    if output_format == "table":
        _print_findings(issues)
    else:
        print_records([issue.as_record() for issue in issues], output_format)
    counts = Counter(issue.fault.severity for issue in issues)
    summary = ", ".join(f"{severity}s: {counts[severity]}" for severity in Severity)
    if elsewhere := sum(not any(map(case.applies_to, socs)) for case in corpus.cases):
        summary += f"; rows for other SoCs, which --soc would put to the rules: {elsewhere}"
    click.echo(f"rows: {len(corpus.cases)}, {summary}", err=True)
    if counts[Severity.ERROR] or (strict and counts[Severity.WARNING]):
        raise click.exceptions.Exit(Exit.FOUND)


def _print_findings(issues: Sequence[LintIssue]) -> None:
    """As a compiler does, so that editors can jump to the rows."""
    lines, unreached = [], dict[str, list[str]]()
    for issue in issues:
        case, fault = issue.case, issue.fault
        if fault is LintCheck.UNREACHED_CHECK:
            unreached.setdefault(case.op, []).append(f"  {issue.message}")
        else:
            inside = Path(case.source.path).is_relative_to(Path.cwd())
            where = os.path.relpath(case.where) if inside else case.where
            lines.append(f"{where}: {fault.severity}: {issue.message} [{fault}]")
    for op, checks in sorted(unreached.items()):
        lines += ["", f"Checks of {op} that no negative row reaches:", *checks]
    for line in lines:
        click.echo(printable(line))


@main.command()
@click.argument("op")
@click.option("-o", "--output", "folder", type=_FOLDER, default=".", help="The folder to write to.")
@click.option("--test", "combined", is_flag=True, help="Also write <op>_test.csv, with all rows.")
@_soc_option
@_plugin_option
@_force_option
def generate(op: str, folder: Path, combined: bool, socs: list[Soc], force: bool) -> None:
    """Write <op>_func.csv and <op>_perf.csv: legal rows, and a negative row for each check.

    \b
    Examples:
      farm generate SwigluQuant -o cases/
      farm generate rms_norm -o cases/ --test --force
    """
    from farm.authoring import catalogue, generation

    kind = catalogue.named(op)
    made, stem = generation.generate(kind, socs), catalogue.file_stem(kind)
    parts = {"func": made.func, "perf": made.perf}
    if combined:
        parts["test"] = made.func + made.perf
    texts = {
        folder / f"{stem}_{part}.csv": generation.as_text(rows) for part, rows in parts.items()
    }
    _write(texts, force)
    for check in made.unreached:
        click.echo(f"No row was found for {check.ending} unless {check.rule}", err=True)


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("-o", "--output", "folder", type=_FOLDER, help="The folder, if not FILE's own.")
@_force_option
def split(file: Path, folder: Path | None, force: bool) -> None:
    """Write the func and perf halves of FILE, with every cell as it stands.

    \b
    Examples:
      farm split cases/linear.csv    writes linear_func.csv and linear_perf.csv
    """
    from farm.authoring import splitting

    stem, halves = file.stem.removesuffix("_test"), splitting.split(file)
    folder = folder or file.parent
    _write({folder / f"{stem}_{kind}{file.suffix}": text for kind, text in halves.items()}, force)
    if len(halves) == 1:
        click.echo(f"Every row is a {next(iter(halves))} row, so there is no other half.", err=True)


def _write(texts: Mapping[Path, str], force: bool) -> None:
    if not force and (taken := [str(path) for path in texts if path.exists()]):
        raise FarmError(f"already exists: {', '.join(taken)}; --force overwrites")
    for path, text in texts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(text.encode())
        except OSError as error:
            raise FarmError(f"{path}: {error.strerror}") from error
        click.echo(f"Wrote {printable(str(path))}")


@main.command()
@click.argument("run", required=False)
@click.option(
    "--markdown",
    "page",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Put RUN's table into this page, between <!-- table --> and <!-- /table -->.",
)
@_plugin_option
@click.option("--by-dtype", is_flag=True, help="Count the rows of each operator, SoC and dtype.")
@click.option("--gaps", is_flag=True, help="The same, but only where nothing is tested.")
@store_option
@track_option
@format_option
def operators(
    run: str | None,
    page: Path | None,
    by_dtype: bool,
    gaps: bool,
    store: "Store",
    track: str,
    output_format: str,
) -> None:
    """List the operators, with the dtypes that the latest results cover on each SoC, and the gaps.

    Given a RUN, it shows how each operator's rows fared in that run.

    \b
    Examples:
      farm operators
      farm operators --gaps --track nightly
      farm operators latest
      farm operators latest --markdown docs/operators.md
    """
    if run is None and page is None:
        _print_coverage(store, track, output_format, by_dtype=by_dtype or gaps, only_gaps=gaps)
        return
    if by_dtype or gaps:
        raise click.UsageError("--by-dtype and --gaps are of the latest results, and take no RUN")
    from farm.authoring import support
    from farm.store.reading import read_results

    results = read_results(store, store.find(run or "latest", track), support.COLUMNS)
    table = support.tally(results.to_pylist())
    if page:
        support.write_markdown(table, page)
    print_records([asdict(line) for line in table], output_format)


def _print_coverage(
    store: "Store", track: str, output_format: str, *, by_dtype: bool, only_gaps: bool
) -> None:
    from farm.analysis.latest import read_latest
    from farm.authoring import catalogue, coverage
    from farm.store.reading import runs_of

    entries = []
    if by_dtype or store.runs(track) or track != "default":
        latest = read_latest(store, runs_of(store, track), coverage.COLUMNS)
        entries = coverage.coverage(latest.results.to_pylist())
    elif tracks := ", ".join(store.tracks()):
        click.echo(f"To see what is covered, give --track one of: {printable(tracks)}", err=True)
    if by_dtype:
        print_records([e.record() for e in entries if e.gap or not only_gaps], output_format)
        return
    found = coverage.by_operator(entries)
    if entries and output_format == "table":
        rows = [
            {"op": op, "soc": soc} | {name: " ".join(lists[name][soc]) for name in lists}
            for op, lists in found.items()
            for soc in lists["covered"]
        ]
        print_records(rows, output_format)
        return
    known = {record["op"]: record for record in catalogue.records()}
    empty: dict[str, object] = {"covered": {}, "gaps": {}} if entries else {}
    records = [
        {**known.get(op, {"op": op, "socs": "", "modes": ""}), **found.get(op, empty)}
        for op in {**known, **found}
    ]
    print_records(records, output_format)
