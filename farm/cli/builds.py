"""`farm ab` and `farm bisect`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.analysis.policy import SMALLEST_SLOWDOWN
from farm.cli.group import Exit, main
from farm.cli.options import comparison_outputs, format_option, priority_option, store_option
from farm.cli.selecting import job_fields, selection_options
from farm.errors import FarmError

if TYPE_CHECKING:
    from farm.store.layout import Store

_PATH = click.Path(path_type=Path)
_EXITS = {"worse": Exit.FOUND, "inconclusive": Exit.INCOMPLETE}
_SHARED = [
    selection_options,
    click.option(
        "--threshold",
        type=click.FloatRange(0, 1000, min_open=True),
        default=SMALLEST_SLOWDOWN * 100,
        show_default=True,
        metavar="PERCENT",
        help="By how much a latency must move.",
    ),
    click.option("--device", metavar="npu|cuda|cpu", help="[default: the best present]"),
    click.option("--workers", type=int, metavar="N", help="CPU slots, or the most cards a node."),
    click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster."),
    priority_option,
    click.option("--provider", help="What is under test."),
    click.option("--plugin", "plugins", type=_PATH, multiple=True, help="A Python file or folder."),
    click.option("--seed", type=int, help="Of the inputs.  [default: 0]"),
    click.option("--timeout", type=float, metavar="S", help="For one case.  [default: 600]"),
    click.option("--deadline", metavar="WHEN", help="Stop cleanly at 06:30, or after 90m."),
    click.option("--track", help="The track that the answer is stored under."),
    store_option,
    format_option,
]


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        command = option(command)
    return command


@main.command()
@click.argument("job_file", metavar="JOB", type=_PATH)
@click.argument("a")
@click.argument("b")
@click.option("--changed", is_flag=True, help="Only the operators whose sources differ.")
@click.option(
    "--budget",
    type=click.FloatRange(0),
    default=600,
    show_default=True,
    metavar="S",
    help="After this long, a latency that is still unknown gets no further rounds.",
)
@comparison_outputs
@_shared_options
def ab(
    job_file: Path,
    a: str,
    b: str,
    changed: bool,
    budget: float,
    outputs: tuple[Path, ...],
    threshold: float,
    deadline: str | None,
    store: Store,
    output_format: str,
    **options: Any,
) -> None:
    """Run a job on two builds, on the same device, and say whether B is worse than A.

    A and B are revisions of the job's source, where `.` is the working tree, or job files that
    set another `setup` or `env`. The exit status is 1 if B is worse, and 3 if that is unknown.

    \b
    Examples:
      farm ab jobs/library.yaml main .
      farm ab jobs/library.yaml origin/main HEAD --changed -o comment.md -o junit.xml
      farm ab jobs/nightly.yaml cann-8.2.yaml cann-8.3.yaml --kind perf
    """
    from farm.builds.comparing import compare, plan_ab
    from farm.cli.signals import interruptible, stop_on_signals
    from farm.job.reading import assemble
    from farm.reporting import comparison
    from farm.sweep.launch import open_cluster

    ends_at = _moment(deadline)
    for output in outputs:
        comparison.check(output)
    job = assemble([job_file], job_fields(options))
    with interruptible():
        plan = plan_ab(job, store, a, b, changed=changed)
        with open_cluster(job) if plan.variants else nullcontext() as cluster:
            record = compare(plan, cluster, stop_on_signals(ends_at), threshold / 100, budget)
    comparison.print_comparison(record, output_format)
    for output in outputs:
        comparison.write(record, output)
    sys.exit(_EXITS.get(record.verdict, Exit.GOOD))


@main.command()
@click.argument("words", metavar="JOB GOOD BAD | GROUP", nargs=-1, required=True)
@_shared_options
def bisect(
    words: tuple[str, ...],
    threshold: float,
    deadline: str | None,
    store: Store,
    output_format: str,
    **options: Any,
) -> None:
    """Find the first bad commit of each case that got worse, in a range or in a group.

    GROUP is a group of `farm regressions`. A bisection that was stopped goes on when the same
    command is given again. The exit status is 1 if a case is worse, and 3 if that is unknown or
    the search is not finished.

    \b
    Examples:
      farm bisect 3fa9c1d2
      farm bisect jobs/library.yaml v1.4 main --op RmsNorm --deadline 2h
    """
    from farm.builds import bisecting, groups
    from farm.cli.signals import interruptible, stop_on_signals
    from farm.job.reading import assemble
    from farm.reporting.bisection import print_bisection
    from farm.store import experiments
    from farm.sweep.launch import open_cluster

    ends_at, flags, group = _moment(deadline), job_fields(options), None
    with interruptible():
        if len(words) == 1:
            changes = groups.changes_of_group(store, words[0], options["track"])
            group = groups.plan_group(store, changes, flags)
            plan = group.plan
        elif len(words) == 3:
            plan = bisecting.plan_bisection(assemble([Path(words[0])], flags), store, *words[1:3])
        else:
            raise FarmError("name a job, a good commit and a bad one; or a group of regressions")
        with open_cluster(plan.prepared.job) as cluster:
            how = cluster, stop_on_signals(ends_at), threshold / 100
            record = groups.bisect_group(group, *how) if group else bisecting.bisect(plan, *how)
            experiments.save(store, record)
    print_bisection(record, output_format)
    sys.exit(_EXITS.get(record.verdict, Exit.GOOD))


def _moment(deadline: str | None) -> datetime | None:
    from farm.sweep.deadline import parse

    return parse(deadline, datetime.now()) if deadline else None
