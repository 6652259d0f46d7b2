"""A user's file as bytes or as text."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from farm import limits
from farm.errors import FarmError

# Given every encoding to choose from, the detector misreads short GBK names.
_ENCODINGS = ["utf_8", "utf_16", "gb18030"]


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if path.stat().st_size <= limit else None
    except OSError as error:
        raise FarmError(f"{path}: {error.strerror}") from error
    if data is None or len(data) > limit:
        raise FarmError(f"{path}: larger than the limit of {limit >> 20} MiB")
    return data


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    matches = from_bytes(read_bytes(path, limit), cp_isolation=_ENCODINGS, threshold=math.inf)
    # Accented letters in UTF-8 are valid GBK too, and the detector often ranks that higher.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if match is None or "\0" in str(match):
        raise FarmError(f"{path}: not text in UTF-8, UTF-16 or GBK")
    return str(match)
