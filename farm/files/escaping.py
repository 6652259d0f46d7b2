"""Keeping users' text inert in spreadsheets, terminals and file names."""

import hashlib
import re

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def for_spreadsheet(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def printable(text: str) -> str:
    """Spells out control characters, so that they can neither control a terminal nor break XML."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def file_name(text: str) -> str:
    """Returns one safe path component.

    Text that had to change gets a hash, so names stay distinct.
    """
    safe = re.sub(r"[^A-Za-z0-9_.-]", "_", text).lstrip(".-")[:100]
    if safe and safe == text:
        return safe
    return f"{safe}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
