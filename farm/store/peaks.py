"""The peaks that the farm has measured on each chip. They outlive the run that measured them."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from farm.files import atomic
from farm.outcome import Outcome
from farm.peaks import Peaks
from farm.store.layout import Store
from farm.store.schema import Record

log = logging.getLogger(__name__)

_FRESH = timedelta(hours=12)
"""A sweep measures older peaks again, so that one bad measurement does not stay."""


class MeasuredPeaks(BaseModel):
    measured_at: AwareDatetime
    peaks: Peaks


_FILE = "peaks.json"
_BY_CHIP = TypeAdapter(dict[str, MeasuredPeaks])


def read_peaks(store: Store) -> dict[str, MeasuredPeaks]:
    path = store.root / _FILE
    try:
        return _BY_CHIP.validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError):
        log.warning("%s cannot be read; the next sweep of perf cases measures the peaks", path)
        return {}


class StoredPeaks:
    """The peaks as one sweep uses them."""

    def __init__(self, store: Store, overrides: Mapping[str, Peaks]) -> None:
        """`overrides` go by the name of a SoC or of a chip. A chip's win."""
        self._store = store
        self._overrides = overrides
        self._measured: dict[str, MeasuredPeaks] | None = None
        self._given_up: set[str] = set()

    def are_due(self, chip: str) -> bool:
        if self._measured is None:
            self._measured = read_peaks(self._store)
        known = self._measured.get(chip)
        is_fresh = known and datetime.now(timezone.utc) - known.measured_at < _FRESH
        return not is_fresh and chip not in self._given_up

    def give_up(self, chip: str) -> None:
        self._given_up.add(chip)

    def add(self, chip: str, peaks: Peaks) -> None:
        with FileLock(self._store.root / ".peaks.lock"):
            self._measured = measured = read_peaks(self._store)
            best = measured[chip].peaks.best_of(peaks) if chip in measured else peaks
            measured[chip] = MeasuredPeaks(measured_at=datetime.now(timezone.utc), peaks=best)
            text = _BY_CHIP.dump_json(measured, indent=1).decode()
            atomic.write_text(self._store.root / _FILE, text)

    def roofline(self, soc: str, chip: str | None, outcome: Outcome) -> Record:
        """Returns the columns that set an outcome's time against its limit."""
        timing, cost = outcome.timing, outcome.cost
        if not (timing and timing.latency_us > 0 and cost):
            return {}
        known = (self._measured or {}).get(chip or "")
        peaks = known.peaks if known else Peaks()
        for name in (soc, chip or ""):
            peaks = peaks.overridden_by(self._overrides.get(name.lower(), Peaks()))
        warm = not timing.timing_method.endswith("/cold")
        if limit := peaks.limit(cost, timing.latency_us, warm=warm):
            return {"roofline_share": limit.us / timing.latency_us, "bound": limit.bound}
        return {}
