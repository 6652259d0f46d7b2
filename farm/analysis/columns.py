"""Arrow columns as numpy arrays, with text as small integers."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.int64]
Bools = npt.NDArray[np.bool_]


class Columns:
    """The rows of tables that have one schema, end to end. Text must be dictionary-encoded."""

    def __init__(self, tables: Sequence[pa.Table]) -> None:
        self._table = pa.concat_tables(tables) if tables else None
        self._encoded: dict[str, tuple[npt.NDArray[np.int32], list[str | None]]] = {}

    def numbers(self, name: str) -> Floats:
        """Null becomes NaN."""
        if self._table is None:
            return np.empty(0)
        column = self._table[name]
        if column.null_count == len(column):
            return np.broadcast_to(np.nan, len(column))
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())

    def flags(self, name: str) -> Bools:
        if self._table is None:
            return np.empty(0, bool)
        return np.asarray(self._table[name].fill_null(False).to_numpy())

    def text(self, name: str, row: int) -> str | None:
        codes, words = self.encoded(name)
        return words[int(codes[row])]

    def texts(self, name: str, rows: Ints) -> list[str | None]:
        codes, words = self.encoded(name)
        return [words[code] for code in codes[rows].tolist()]

    def mapped(self, name: str, numbers: Mapping[str, float]) -> Floats:
        """Each row's text looked up in `numbers`, or 0."""
        codes, words = self.encoded(name)
        return np.array([numbers.get(word or "", 0) for word in words], float)[codes]

    def combined(self, *names: str) -> Ints:
        """A code for each row, equal where all these columns are."""
        codes = self.encoded(names[0])[0].astype(np.int64)
        for name in names[1:]:
            codes = self.refine(codes, name, slice(None))
        return codes

    def refine(self, codes: Ints, name: str, rows: Ints | slice) -> Ints:
        """`codes`, which belong to `rows`, told apart further by one column."""
        more, words = self.encoded(name)
        if len(words) <= 2 and (not len(more) or more.min() == more.max()):
            return codes
        pairs = pa.array(codes * len(words) + more[rows])
        return np.asarray(pairs.dictionary_encode().indices.to_numpy(), np.int64)

    def encoded(self, name: str) -> tuple[npt.NDArray[np.int32], list[str | None]]:
        """A code for each row, and the word of each code."""
        if name not in self._encoded:
            if self._table is None or self._table[name].null_count == len(self._table):
                rows = 0 if self._table is None else len(self._table)
                return np.broadcast_to(np.int32(0), rows), [None]
            column = self._table[name].unify_dictionaries().combine_chunks()
            words = column.dictionary.to_pylist()
            self._encoded[name] = column.indices.fill_null(len(words)).to_numpy(), [*words, None]
        return self._encoded[name]
