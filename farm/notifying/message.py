"""An event of a group as a short message in plain text."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from farm.analysis.bisected import FIRST_BAD
from farm.analysis.changes import Change, ChangeState
from farm.files.escaping import printable
from farm.notifying.events import GroupEvent
from farm.reporting.addresses import Addresses
from farm.reporting.wording import counted, moment, place
from farm.store.layout import Store
from farm.store.notifications import ChatMessage
from farm.store.runs import Run
from farm.versions import short

# WeCom takes 2,048 bytes at most, and the link and the command come last.
_MOST_CASES = 5
_MOST_NAMES = 8
_MOST_COMMITS = 3
_LONGEST_TEXT = 100

_MARKUP = re.compile(r"<(?=[!@#]|at\b|\w+:)|@(?=\w)|\](?=\()")
"""In one chat or another, each of these begins a mention or a link."""


@dataclass(frozen=True)
class MessageWriter:
    store: Store
    track: str
    runs: Sequence[Run]
    addresses: Addresses

    def write(self, event: GroupEvent) -> ChatMessage:
        changes = sorted(event.changes, key=_size, reverse=True)
        cases = {change.case_id for change in changes} or {e.case_name for e in event.vanished}
        count = counted(len(cases), "case")
        if event.name != "closed":
            news = f"{count} got worse" + " too" * (event.name == "grew")
        elif {change.state for change in changes} == {ChangeState.RECOVERED} and not event.vanished:
            news = f"{count} recovered"
        else:
            news = f"the regression of {count} is closed"
        title = f"npu-farm, track {_inert(self.track)}: {news} (group {event.group})"
        body = "\n".join(self._lines(event, changes))
        return ChatMessage(group=event.group, event=event.name, title=title, body=body)

    def _lines(self, event: GroupEvent, changes: Sequence[Change]) -> Iterator[str]:
        cases = [
            *map(_case_line, changes),
            *(f"- {_inert(e.case_name)}: the history no longer shows it" for e in event.vanished),
        ]
        yield from cases[:_MOST_CASES]
        if len(cases) > _MOST_CASES:
            yield f"- and {counted(len(cases) - _MOST_CASES, 'more change')}"
        if changes:
            yield f"Since: {moment(min(change.started_at for change in changes))}"
            yield from self._causes(changes)
        owners = [*(change.owners for change in changes), *(e.owners for e in event.vanished)]
        names = (_one_line(name) for each in owners for name in each)
        yield f"Owner: {_listed(names, ' ') or 'none is named'}"
        if not changes:
            yield self.addresses.track(self.track)
            return
        worst = changes[0]
        yield self.addresses.group(self.track, worst.group)
        command = ["farm", "explain", worst.case_id, f"--track={self.track}"]
        command += [f"--run={worst.run_id}"] * worst.is_open
        command += [
            f"--soc={worst.target_soc or worst.soc}",
            f"--results={self.store.root.absolute()}",
        ]
        yield _one_line(shlex.join(command))

    def _causes(self, changes: Sequence[Change]) -> Iterator[str]:
        commits = {run.run_id: run.labels.get("commit") for run in self.runs}
        first_bad, ranges, others = [], [], Counter[str]()
        for change in changes:
            bisected = _after(FIRST_BAD, change.suspects)
            first_bad += bisected
            if not bisected:
                ranges += _after("commit ", change.suspects) or [commits.get(change.run_id) or ""]
            others.update(s for s in change.suspects if not s.startswith(("commit ", FIRST_BAD)))
        if first_bad:
            yield f"First bad commit: {_listed(map(_inert, first_bad), '; ', _MOST_COMMITS)}"
        if text := _listed(map(_inert, ranges), "; ", _MOST_COMMITS):
            yield f"{'Commits' if '..' in text else 'Commit'}: {text}"
        if others and not first_bad:
            yield f"Also changed: {'; '.join(_inert(name) for name, _ in others.most_common(3))}"


def _after(start: str, suspects: Iterable[str]) -> list[str]:
    return [each.removeprefix(start) for each in suspects if each.startswith(start)]


def _size(change: Change) -> float:
    """A case that no longer passes is the worst. The others go by the factor of their change."""
    if change.measure is None:
        return float("inf")
    before, after = (change.measure.as_cost(float(v)) for v in (change.before, change.after))
    return float(after / max(before, 1e-12))


def _case_line(change: Change) -> str:
    where = f"{change.op.removesuffix('Operation')}, {place(change)}"
    line = f"- {_inert(change.case_name)} ({_inert(where)}): {change}"
    if change.is_open:
        return line
    by = f" by {_inert(change.accepted_by)}" if change.accepted_by else ""
    return f"{line}; now {change.state}{by}" + (f": {_inert(change.note)}" if change.note else "")


def _listed(texts: Iterable[str], separator: str, most: int = _MOST_NAMES) -> str:
    names = list(dict.fromkeys(filter(None, texts)))
    return separator.join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def _inert(text: str) -> str:
    """Returns users' text as one short line that can mention nobody and hide no link."""
    data = _one_line(short(text)).encode(errors="replace")
    text = data[:_LONGEST_TEXT].decode(errors="ignore") + "..." * (len(data) > _LONGEST_TEXT)
    return _MARKUP.sub("\\g<0>\u200b", text)


def _one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))
