"""Sending each target what it has not yet been told."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.analysis.changes import Change
from farm.analysis.regressions import read_changes
from farm.cases.identity import case_id
from farm.errors import FarmError
from farm.job.model import Job
from farm.job.reading import fields_in_file
from farm.job.withholding import URL, is_mark
from farm.monitoring.addresses import DEFAULT_PORT, LOOPBACK
from farm.notifying.events import advance
from farm.notifying.message import MessageWriter
from farm.notifying.target import ChatTarget
from farm.reporting.addresses import Addresses
from farm.reporting.wording import counted
from farm.store.layout import Store
from farm.store.notifications import ChatMessage, Ledger, LedgerFile
from farm.store.reading import runs_of

log = logging.getLogger(__name__)

_MOST_FAILURES = 3
"""A target that has failed this often is taken to be down, and its other messages wait."""


@dataclass(frozen=True)
class Delivery:
    target: str
    message: ChatMessage
    problem: str | None
    """Why the message was not sent."""


class Notifier:
    def __init__(
        self, store: Store, track: str, dashboard: str | None, owner: str | None = None
    ) -> None:
        """With an `owner`, only that owner's cases are announced."""
        self._store, self._scope = store, (track, (owner or "").lower().removeprefix("@"))
        self._track, self._owner = track, owner
        self._addresses = Addresses(dashboard or f"http://{LOOPBACK}:{DEFAULT_PORT}")

    def preview(self, target: ChatTarget | None) -> list[ChatMessage]:
        """Returns what `deliver` would send. Without a target, it is what a new one would get."""
        return self._updated(self._file(target).read() if target else Ledger()).unsent

    def deliver(self, target: ChatTarget) -> list[Delivery]:
        """A message that is not sent stays in the store, and is tried again by the next call."""
        runs_of(self._store, self._track)
        file = self._file(target)
        with file.locked():
            # The history is read under the lock, so that a ledger never goes back in time.
            ledger = self._updated(file.read())
            file.write(ledger)
            deliveries = list(_send(target, ledger, file))
        if problems := [each.problem for each in deliveries if each.problem]:
            log.warning(
                "%s could not be sent to %s, as %s. The next sweep or `farm notify` tries again",
                *(counted(len(problems), "message"), target.name, problems[0]),
            )
        return deliveries

    def _file(self, target: ChatTarget) -> LedgerFile:
        return LedgerFile(self._store, f"{target.key}-{case_id(*self._scope)}")

    def _updated(self, ledger: Ledger) -> Ledger:
        found = read_changes(self._store, runs_of(self._store, self._track))
        wanted: set[Change] = set(found.chosen(self._store, owner=self._owner))
        is_damaged = bool(found.damaged or self._store.unreadable(self._track))
        events = advance(ledger, found, wanted.__contains__, is_damaged=is_damaged)
        writer = MessageWriter(self._store, self._track, found.searched, self._addresses)
        ledger.unsent += map(writer.write, events)
        return ledger


def _send(target: ChatTarget, ledger: Ledger, file: LedgerFile) -> Iterator[Delivery]:
    """The messages of one group keep their order."""
    failed: set[str] = set()
    for message in list(ledger.unsent):
        if message.group in failed or len(failed) >= _MOST_FAILURES:
            yield Delivery(target.name, message, "an earlier message was not sent")
            continue
        if problem := target.send(message):
            failed.add(message.group)
        else:
            ledger.unsent.remove(message)
            file.write(ledger)
        yield Delivery(target.name, message, problem)


def urls_of(job: Job) -> Sequence[str]:
    """A stored job does not keep a URL that was written out, so its file is read again."""
    if not any(map(is_mark, job.notify)):
        return job.notify
    if urls := fields_in_file(job).get(URL):
        return list(urls)
    raise FarmError(
        "the store does not keep the job's URLs, and the job file no longer gives them here; "
        "write `farm notify URL`"
    )


def notify_after_sweep(store: Store, job: Job) -> None:
    """Nothing that goes wrong here changes the sweep's verdict."""
    notifier = Notifier(store, job.track, job.dashboard)
    try:
        urls = urls_of(job)
    except FarmError as error:
        log.warning("nobody was notified: %s", error)
        return
    for number, url in enumerate(urls, start=1):
        try:
            target = ChatTarget(url)
            if sent := sum(not each.problem for each in notifier.deliver(target)):
                log.info("Sent %s to %s", counted(sent, "message"), target.name)
        except Exception as error:
            # Only our own messages are known to hold no part of the URL.
            why = error if isinstance(error, FarmError | OSError) else type(error).__name__
            log.warning("nothing was sent to URL %d of `notify`: %s", number, why)
