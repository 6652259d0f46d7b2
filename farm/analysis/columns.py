"""Arrow columns as numpy arrays, with text as small integers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.signedinteger[Any]]
Bools = npt.NDArray[np.bool_]


class Columns:
    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._numbers: dict[str, Floats] = {}
        self._encoded: dict[str, tuple[Ints, list[str | None]]] = {}

    def numbers(self, name: str) -> Floats:
        """Returns a column as floats, with NaN for null."""
        column = self._table[name]
        if column.null_count == len(column):
            return np.broadcast_to(np.nan, len(column))
        if name not in self._numbers:
            self._numbers[name] = np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
        return self._numbers[name]

    def flags(self, name: str) -> Bools:
        return np.asarray(self._table[name].fill_null(False).to_numpy())

    def text(self, name: str, row: int) -> str | None:
        codes, words = self.encoded(name)
        return words[int(codes[row])]

    def texts(self, name: str, rows: Ints) -> list[str | None]:
        codes, words = self.encoded(name)
        return [words[code] for code in codes[rows].tolist()]

    def mapped(self, name: str, numbers: Mapping[str, float]) -> Floats:
        """Looks up each row's text in `numbers`. A text that is not there gives 0."""
        codes, words = self.encoded(name)
        table = np.array([numbers.get(word or "", 0) for word in words], float)
        return np.broadcast_to(table, len(codes)) if len(words) == 1 else table[codes]

    def combined(self, *names: str) -> Ints:
        """Returns a code for each row, which is equal where all these columns are."""
        codes = self.encoded(names[0])[0]
        for name in names[1:]:
            codes = self.refine(codes, name, slice(None))
        return codes

    def refine(self, codes: Ints, name: str, rows: Ints | slice) -> Ints:
        """Returns new codes for `rows`, which are equal where `codes` and one more column are."""
        more, words = self.encoded(name)
        if len(words) == 1:
            return codes
        pairs = pa.array(codes.astype(np.int64) * len(words) + more[rows])
        return np.asarray(pairs.dictionary_encode().indices.to_numpy())

    def encoded(self, name: str) -> tuple[Ints, list[str | None]]:
        """Returns a code for each row, and the word of each code."""
        if name not in self._encoded:
            self._encoded[name] = _encoded(self._table[name])
        return self._encoded[name]


def _encoded(column: pa.ChunkedArray) -> tuple[Ints, list[str | None]]:
    zeros = np.broadcast_to(np.int32(0), len(column))
    if column.null_count == len(column):
        return zeros, [None]
    if pa.types.is_dictionary(column.type):
        column = column.unify_dictionaries()
    else:
        column = column.dictionary_encode()
    words = column.chunk(0).dictionary.to_pylist() + [None] * (column.null_count > 0)
    if len(words) == 1:
        return zeros, words
    codes = pa.chunked_array(chunk.indices for chunk in column.chunks)
    return codes.fill_null(len(words) - 1).to_numpy(), words
