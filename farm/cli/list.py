"""`farm list`."""

from pathlib import Path
from typing import Any

import click

from farm.cli.group import main
from farm.cli.options import format_option
from farm.cli.selecting import job_fields, selection_options
from farm.reporting.terminal import print_records


@main.command("list")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@selection_options
@format_option
def list_cases(paths: tuple[Path, ...], output_format: str, **options: Any) -> None:
    """List the rows of case files, folders or a job, readable or not.

    \b
    Examples:
      farm list cases/
      farm list cases/ --op Linear --soc Ascend950 --format json
    """
    from farm.cases.model import InvalidCase
    from farm.job.gathering import gather
    from farm.job.reading import assemble

    job = assemble(paths, job_fields(options))
    corpus = gather(job)
    records = [
        {
            "source_file": case.source.path,
            "source_line": case.line,
            "row_id": case.row_id,
            "case_id": case.case_id,
            "case_name": case.name,
            "op": case.op,
            "kind": case.kind.value,
            "dtype": case.dtype,
            "status": "invalid" if isinstance(case, InvalidCase) else None,
            "reason": case.problem if isinstance(case, InvalidCase) else None,
        }
        for case in corpus.cases
        if not options["soc"] or any(map(case.applies_to, job.soc))
    ]
    invalid = sum(record["status"] is not None for record in records)
    columns = ["row_id", "case_id", "case_name", "op", "kind", "dtype"]
    print_records(records, output_format, [*columns, "reason"] if invalid else columns)
    totals = f"{len(records)} row{'s' * (len(records) != 1)}"
    if invalid:
        totals += f", {invalid} of them invalid"
    if corpus.baseline_files:
        totals += f"; {len(corpus.baseline_files)} baseline files, which hold no cases"
    click.echo(totals, err=True)
