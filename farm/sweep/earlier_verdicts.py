"""Which rows may reuse a verdict, and the verdicts that recent runs offer them."""

import zlib
from collections.abc import Sequence
from functools import cached_property

import pyarrow.compute as pc

from farm.cases.model import Case
from farm.socs import Soc
from farm.store.blocks import result_blocks
from farm.store.layout import Store
from farm.store.runs import Run

FEWEST_ELEMENTS = 1 << 14
"""A smaller case's golden costs about as much as keeping its verdict does."""

_KEY = ("case_id", "case_name", "target_soc")
_VERDICT = "reusable_verdict"


class EarlierVerdicts:
    def __init__(self, store: Store, run: Run, recent: Sequence[Run], afresh: float) -> None:
        """`afresh` is the share of the rows that get no verdict, although they have one."""
        self._store, self._run, self._recent, self._afresh = store, run, recent, afresh

    def of(self, case: Case, target: Soc) -> str | None:
        """Returns an empty text for a row that is to be judged afresh, and keep its verdict."""
        if case.elements < FEWEST_ELEMENTS or self._afresh == 1:
            return None
        # The share moves on by its own width each day, so every case has its turn.
        place = zlib.crc32(f"{self._run.seed} {case.case_id}".encode()) / 2**32
        if (place + self._run.started_at.toordinal() * self._afresh) % 1 < self._afresh:
            return ""
        return self._stored.get((case.case_id, case.name, target.value), "")

    @cached_property
    def _stored(self) -> dict[tuple[str, ...], str]:
        stored: dict[tuple[str, ...], str] = {}
        for block in result_blocks(self._store, self._recent, [*_KEY, _VERDICT]):
            found = block.table.filter(pc.field(_VERDICT).is_valid()).to_pydict()
            keys = zip(*(found[name] for name in _KEY), strict=True)
            stored.update(zip(keys, found[_VERDICT], strict=True))
        return stored
