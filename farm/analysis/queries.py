"""Users' queries, which see the store's views and the view `regressions`."""

from collections.abc import Iterable
from functools import cache
from typing import get_type_hints

import pyarrow as pa

from farm.analysis.changes import Change
from farm.analysis.regressions import read_changes
from farm.store import views
from farm.store.layout import Store
from farm.store.schema import SCHEMA

_VALUES = ("before", "after", "latest")
"""Each is a number or a status. A column has one type, so a status gets a column of its own."""
_TIMES = ("started_at", "good_since", "latest_at", "closed_at")


def _column_type(name: str, hint: object) -> pa.DataType:
    if name in _TIMES:
        return SCHEMA.field("started_at").type
    if name in _VALUES or hint == float | None:
        return pa.float64()
    return pa.list_(pa.string()) if hint == tuple[str, ...] else pa.string()


_REGRESSIONS = pa.schema(
    {name: _column_type(name, hint) for name, hint in get_type_hints(Change).items()}
    | {f"{name}_status": pa.string() for name in _VALUES}
)


def query(store: Store, sql: str, parameters: views.Parameters | None = None) -> pa.Table:
    @cache
    def of_every_track() -> pa.Table:
        found = (read_changes(store, runs) for runs in store.tracks().values())
        return changes_table(change for track in found for change in track.changes)

    regressions = views.LazyView("regressions", _REGRESSIONS, of_every_track)
    return views.query_table(store, sql, parameters, [regressions])


def changes_table(changes: Iterable[Change]) -> pa.Table:
    """Returns the changes as rows of the view `regressions`."""
    rows = [
        {
            f"{name}_status" if name in _VALUES and isinstance(value, str) else name: value
            for name, value in vars(change).items()
        }
        for change in changes
    ]
    return pa.Table.from_pylist(rows, _REGRESSIONS)
