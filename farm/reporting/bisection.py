"""What a bisection has found, in words."""

from collections import defaultdict

import click

from farm.files.escaping import printable
from farm.reporting.terminal import print_records, print_table
from farm.reporting.wording import counted
from farm.store.experiments import BisectionRecord, Culprit
from farm.versions import short

_COLUMNS = ["kind", "case_name", "op", "target_soc", "change"]
_MOST_CANDIDATES = 6


def print_bisection(record: BisectionRecord, output_format: str) -> None:
    if output_format == "table":
        by_title = defaultdict(list)
        for culprit in record.culprits:
            by_title[finding(culprit)].append(culprit.model_dump())
        for title, rows in by_title.items():
            print_table(rows, _COLUMNS, title)
    else:
        rows = [each.model_dump() for each in record.culprits]
        print_records(rows, output_format, list(Culprit.model_fields))
    for line in remarks(record):
        click.echo(printable(line), err=output_format != "table")


def remarks(record: BisectionRecord) -> list[str]:
    """Returns what there is to say besides the commits."""
    lines = [*record.doubts, *record.notes]
    lines += [
        f"It is unknown whether the {each.kind} of {each.case_name} is worse: {each.note}"
        for each in record.undecided
    ]
    failed = f", of which {len(record.unbuildable)} failed" * bool(record.unbuildable)
    span = f"{short(record.good)}..{short(record.bad)}"
    lines.append(f"{span} took {counted(record.builds, 'build')}{failed}.")
    if record.stopped_by:
        command = f"`farm bisect {record.group}`" if record.group else "The same command"
        lines.append(f"It is not finished, because {record.stopped_by}. {command} goes on.")
    return lines


def finding(culprit: Culprit) -> str:
    if culprit.commit:
        return f"First bad commit {culprit.commit} by {culprit.author}: {culprit.subject}"
    names = list(map(short, culprit.candidates))
    if len(names) > _MOST_CANDIDATES:
        names = [f"the {len(names)} commits from {names[0]} to {names[-1]}"]
    among = f" It is among {', '.join(names)}." * bool(names)
    return f"No commit is named, because {culprit.note}.{among}"
