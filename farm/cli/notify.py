"""`farm notify`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option, track_option
from farm.errors import FarmError
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.job.model import Job
    from farm.notifying.target import ChatTarget
    from farm.store.layout import Store

_COLUMNS = ("target", "group", "event", "title", "sent", "problem")


@main.command()
@click.argument("urls", metavar="[URL]...", nargs=-1)
@click.option("--owner", metavar="NAME", help="Only this owner's cases.")
@click.option("--dashboard", metavar="ADDRESS", help="Of `farm serve`.  [default: the job's]")
@click.option("--dry-run", is_flag=True, help="Print the messages, and send and record nothing.")
@track_option
@store_option
@format_option
def notify(
    urls: tuple[str, ...],
    owner: str | None,
    dashboard: str | None,
    dry_run: bool,
    track: str,
    store: "Store",
    output_format: str,
) -> None:
    """Send each group of regressions that opened or closed since the last message to that target.

    A URL is one of Apprise's, and ${NAME} in it stands for a variable. Without a URL, the targets
    are those of the track's last job with `notify`. It exits 3 if a message could not be sent.

    \b
    Examples:
      farm notify --dry-run
      farm notify '${FARM_CHAT_URL}' --track nightly
      farm notify feishu://TOKEN --owner @kernels/attention
    """
    from farm.notifying.delivery import Delivery, Notifier, urls_of

    job = _job(store, track, dashboard)
    targets = _targets(urls or urls_of(job))
    if not (targets or dry_run):
        raise FarmError(f"give a URL, since no job of track {track!r} has `notify`")
    notifier = Notifier(store, track, job.dashboard, owner)
    deliveries = []
    anyone: list[ChatTarget | None] = [*targets] or [None]
    for target in anyone:
        if target and not dry_run:
            deliveries += notifier.deliver(target)
        else:
            name = target.name if target else ""
            deliveries += [Delivery(name, each, None) for each in notifier.preview(target)]
    records = [
        {"target": each.target, **each.message.model_dump()}
        | {"sent": not (dry_run or each.problem), "problem": each.problem}
        for each in deliveries
    ]
    if dry_run and output_format == "table":
        for each in deliveries:
            click.echo(f"{each.message.title}\n{each.message.body}\n")
    elif records or output_format != "table":
        print_records(records, output_format, _COLUMNS)
    if not records:
        click.echo(f"Nothing new has opened or closed on track {track}", err=True)
    failed = any(each.problem for each in deliveries)
    raise click.exceptions.Exit(Exit.INCOMPLETE if failed else Exit.GOOD)


def _job(store: "Store", track: str, dashboard: str | None) -> "Job":
    """Returns a job with the settings for messages that the track's sweeps gave last."""
    from farm.job.reading import assemble
    from farm.store.reading import runs_of

    fields: dict[str, object] = {}
    for job in (run.job for run in runs_of(store, track)):
        if job.get("notify"):
            fields |= {"notify": job["notify"], "file": job.get("file")}
        if job.get("dashboard"):
            fields["dashboard"] = job["dashboard"]
    return assemble([], fields | ({"dashboard": dashboard} if dashboard else {}))


def _targets(urls: Sequence[str]) -> list["ChatTarget"]:
    from farm.notifying.target import ChatTarget

    targets = []
    for number, url in enumerate(urls, start=1):
        try:
            targets.append(ChatTarget(url))
        except FarmError as error:
            raise FarmError(f"URL {number}: {error}") from None
    return targets
