"""Devices that are out of use. The decision outlives the run that took it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from farm.errors import FarmError
from farm.files import atomic
from farm.registry import unknown
from farm.store.layout import Store


class Withdrawal(BaseModel):
    device_id: str
    state: Literal["quarantined", "drained"]
    reason: str
    soc: str | None = None
    since: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))


_FILE = "devices.json"
_LIST = TypeAdapter(list[Withdrawal])


def withdrawn(store: Store) -> list[Withdrawal]:
    path = store.root / _FILE
    try:
        return _LIST.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise FarmError(f"{path} is damaged; removing it releases every device") from error


def withdraw(store: Store, withdrawal: Withdrawal) -> None:
    with _editing(store) as entries:
        entries[withdrawal.device_id] = withdrawal


def release(store: Store, device_id: str) -> None:
    with _editing(store) as entries:
        if not entries:
            raise FarmError("no device is out of use")
        if entries.pop(device_id, None) is None:
            raise unknown("drained or quarantined device", device_id, list(entries))


@dataclass(frozen=True)
class StoredQuarantine:
    """The list as a sweep's cluster uses it."""

    store: Store

    def device_ids(self) -> set[str]:
        return {entry.device_id for entry in withdrawn(self.store)}

    def add(self, device_id: str, reason: str, soc: str | None) -> None:
        entry = Withdrawal(device_id=device_id, state="quarantined", reason=reason, soc=soc)
        withdraw(self.store, entry)


@contextmanager
def _editing(store: Store) -> Iterator[dict[str, Withdrawal]]:
    store.root.mkdir(parents=True, exist_ok=True)
    with FileLock(store.root / ".devices.lock"):
        entries = {entry.device_id: entry for entry in withdrawn(store)}
        yield entries
        atomic.write_text(
            store.root / _FILE, _LIST.dump_json([*entries.values()], indent=1).decode()
        )
