"""`farm run`."""

from __future__ import annotations

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option, pairs, priority_option, store_option
from farm.cli.selecting import comma_separated, job_fields, selection_options
from farm.errors import FarmError
from farm.reporting.terminal import print_json, print_records

if TYPE_CHECKING:
    from farm.analysis.report import Report
    from farm.job.model import Job
    from farm.store.experiments import BisectionRecord
    from farm.store.layout import Store
    from farm.store.runs import Run

_PATH = click.Path(path_type=Path)
_DUMP_ROLES = ("in", "out", "golden")
_CSV_COLUMNS = ["row_id", "case_name", "op", "kind", "soc", "target_soc", "status", "reason"]
_CSV_COLUMNS += ["error_ratio", "latency_us", "speedup"]


@main.command()
@click.argument("paths", nargs=-1, type=_PATH)
@selection_options
@click.option("--max-elements", type=int, metavar="N", help="Skip cases with more input elements.")
@click.option("--device", metavar="npu|cuda|cpu", help="Where to run.  [default: the best present]")
@click.option("--workers", type=int, metavar="N", help="CPU slots, or the most cards of a node.")
@click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster.")
@priority_option
@click.option("--commit", metavar="REV", help="Of the job's source.  [default: the working tree]")
@click.option("--provider", help="torch, torch-compile, torch-npu, atb, aclnn, or a plugin's.")
@click.option("--baseline", metavar="PROVIDER", help="Time this too, and give the speedup.")
@click.option("--plugin", "plugins", type=_PATH, multiple=True, help="A Python file or folder.")
@click.option("--seed", type=int, help="Of the inputs.  [default: 0]")
@click.option("--timeout", type=float, metavar="S", help="For one case.  [default: 600]")
@click.option("--retries", type=int, metavar="N", help="Rerun a failure in a fresh executor.")
@click.option("--repeats", type=int, metavar="N", help="Execute and check each func case N times.")
@click.option("--deterministic", is_flag=True, help="Fail a case whose repeats differ in any bit.")
@click.option(
    "--judge-afresh", type=float, metavar="SHARE", help="1 reuses no verdict.  [default: 0.05]"
)
@click.option(
    "--isolate",
    type=click.Choice(["shard", "case", "all"]),
    help="A fresh executor for each perf shard, each perf case, or every case.",
)
@click.option(
    "--timing",
    type=click.Choice(["clock", "profiler", "pipes"]),
    help="Time whole calls, or the kernels alone, or those and an NPU's pipes.  [default: clock]",
)
@click.option("--compare", metavar="METHOD", help="Such as mixed, stat_rel_err or cosine.")
@click.option("--tolerance", multiple=True, callback=pairs, metavar="K=V", help="Its options.")
@click.option("--third-party", metavar="PROVIDER", help="What cross_check measures against.")
@click.option("--input-dist", type=click.Choice(["uniform", "normal"]), help="Of random inputs.")
@click.option(
    "--golden-mode",
    type=click.Choice(["Enable", "Disable", "Promote"], case_sensitive=False),
    help="Whether and how the reference is computed.",
)
@click.option(
    "--dump",
    is_flag=False,
    flag_value="full",
    multiple=True,
    callback=comma_separated,
    metavar="in,out,golden|full",
    help="Keep these tensors.",
)
@click.option("--dump-format", type=click.Choice(["bin", "npy", "pt", "print"]), help="Of dumps.")
@click.option("--dump-on-fail", is_flag=True, help="Keep every tensor of a failure.")
@click.option("--single-log", is_flag=True, help="Keep a log file for every case.")
@click.option("--atb-checkout", type=_PATH, help="Use the data_generation.py of this ATB tree.")
@click.option("--no-rules", is_flag=True, help="Do not hold the provider to ATB's argument rules.")
@click.option("--ttk-checkout", type=_PATH, help="The TTK that runs kernel and aclnn rows.")
@click.option(
    "--allow-package", "allow_packages", multiple=True, metavar="NAME", help="Let cases call it."
)
@click.option("--baseline-limit", type=float, help="Against *_BaseLine.csv.  [default: 1.05]")
@click.option("--track", help="The line of history, such as nightly.  [default: default]")
@click.option(
    "--label", "labels", multiple=True, callback=pairs, metavar="K=V", help="As commit=1f3a."
)
@click.option("--no-history", is_flag=True, help="Store it, but move no baseline, alert or metric.")
@click.option("--strict", is_flag=True, help="Fail on skipped and unsupported rows too.")
@click.option("--deadline", metavar="WHEN", help="Stop cleanly at 06:30, or after 90m.")
@click.option("--resume", metavar="RUN", help="Run the rows that RUN has no result for.")
@click.option("--rerun-failed", metavar="RUN", help="A new run of the rows that RUN did not pass.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=_PATH,
    multiple=True,
    help="Write .csv, .json, .xlsx, .xml, .md or .html.",
)
@click.option("--atb-results", type=_PATH, metavar="DIR", help="Write ATB's result files there.")
@store_option
@format_option
def run(
    paths: tuple[Path, ...],
    store: Store,
    output_format: str,
    deadline: str | None,
    resume: str | None,
    rerun_failed: str | None,
    outputs: tuple[Path, ...],
    atb_results: Path | None,
    **options: Any,
) -> None:
    """Sweep case files, folders or a job, and store every result.

    Flags win over the job's settings. The exit status is 0 if all is well, 1 if a case did not
    pass or a regression opened, 2 for bad input, and 3 if the sweep is incomplete or tested
    nothing.

    \b
    Examples:
      farm run jobs/demo.yaml
      farm run cases/ --op Linear --provider atb --track nightly --label commit=1f3a
      farm run perf.csv --provider torch-compile --baseline torch
      farm run --resume latest
    """
    from farm.reporting import files
    from farm.reporting.bisection import print_bisection
    from farm.sweep.deadline import parse

    ends_at = parse(deadline, datetime.now()) if deadline else None
    for output in outputs:
        files.check(output)
    if atb_results:
        atb_results.mkdir(parents=True, exist_ok=True)
    job, resumed = _job(paths, _flags(options), store, resume, rerun_failed)
    report, bisections = _sweep(job, store, resumed, ends_at)
    _print(report, output_format)
    for bisection in bisections if output_format == "table" else ():
        print_bisection(bisection, output_format)
    for output in outputs:
        files.write(report, output)
    if atb_results:
        from farm.reporting.atb_results import write

        write(report, atb_results)
    if job.notify and job.history:
        from farm.notifying.delivery import notify_after_sweep

        notify_after_sweep(store, job)
    sys.exit(Exit.of(report.verdict))


def _sweep(
    job: Job, store: Store, resumed: Run | None, deadline: datetime | None
) -> tuple[Report, list[BisectionRecord]]:
    from farm.analysis.report import Report
    from farm.cli.signals import interruptible, stop_on_signals
    from farm.store.runs import State
    from farm.sweep.launch import open_cluster
    from farm.sweep.preparation import beginning

    bisections = []
    with interruptible(), beginning(job, store, resumed) as prepared:
        if prepared.run.state is not State.COMPLETE:
            with open_cluster(job) as cluster:
                stop = stop_on_signals(deadline)
                if cluster.sweep(prepared, stop).opened_regressions and job.bisect_minutes:
                    from farm.builds.groups import bisect_new

                    bisections = bisect_new(store, prepared.run, job.bisect_minutes, cluster, stop)
    return Report(store, prepared.run), bisections


def _flags(options: dict[str, Any]) -> dict[str, Any]:
    fields = job_fields(options)
    if fields.pop("no_rules", False):
        fields["rules"] = False
    dump = {
        name: fields.pop(f"dump_{name}")
        for name in ("format", "on_fail")
        if f"dump_{name}" in fields
    }
    if fields.pop("no_history", False):
        fields["history"] = False
    if method := fields.get("timing"):
        fields["timing"] = {"method": method}
    if roles := fields.get("dump"):
        dump["roles"] = _DUMP_ROLES if "full" in roles else roles
    return fields | {"dump": dump}


def _job(
    paths: tuple[Path, ...],
    flags: dict[str, Any],
    store: Store,
    resume: str | None,
    rerun_failed: str | None,
) -> tuple[Job, Run | None]:
    from farm.job.reading import assemble
    from farm.sweep.resuming import earlier_sweep, failed_case_ids, to_resume

    job = assemble(paths, flags)
    track = job.track if "track" in job.model_fields_set else None
    if resume and rerun_failed:
        raise FarmError("--resume continues a run and --rerun-failed starts one; choose either")
    if resume:
        earlier = to_resume(store, resume, track)
        return assemble(paths, flags, earlier.job), earlier
    if rerun_failed:
        earlier = earlier_sweep(store, rerun_failed, track)
        flags["select"]["case_ids"] = failed_case_ids(store, earlier)
        # The new run tests whatever is there now, which may be another commit.
        labels = {key: value for key, value in earlier.labels.items() if key != "commit"}
        return assemble(paths, flags, earlier.job | {"labels": labels, "commit": None}), None
    return job, None


def _print(report: Report, output_format: str) -> None:
    from farm.reporting.sweep_summary import as_json, print_summary
    from farm.store.reading import read_results

    if output_format == "json":
        print_json(as_json(report))
    elif output_format == "csv":
        results = read_results(report.store, report.run, _CSV_COLUMNS)
        print_records(results.to_pylist(), "csv", _CSV_COLUMNS)
    else:
        print_summary(report)
