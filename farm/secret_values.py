"""Values that may be secrets, and text without them.

Whatever learns such a value names it here, and whatever stores or logs free text masks it.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

SHORTEST = 6
"""A shorter value, such as `1` or `true`, is no secret. Masking it would make logs unreadable."""

REFERENCE = re.compile(r"\$\{(\w+)\}")

_known: dict[str, str] = {}
"""The name of each value."""


def register(values: Mapping[str, str], resolved: Mapping[str, str] | None = None) -> None:
    """From now on, this process masks these values, and those of the variables that they name.

    `resolved` is what they have come to on a node, where a variable may have another value.
    """
    for name, value in values.items():
        named = {each: os.environ.get(each, "") for each in REFERENCE.findall(value)}
        # A reference such as ${HOME} gives a folder, which every message about a file has too.
        named = {each: text for each, text in named.items() if not text.startswith("/")}
        own = [(resolved or {}).get(name, ""), "" if REFERENCE.search(value) else value]
        for each, text in [*((name, text) for text in own), *named.items()]:
            if len(text.strip()) >= SHORTEST:
                _known[text.strip()] = each


def any_registered() -> bool:
    return bool(_known)


def masked(text: str) -> str:
    """Puts `${NAME}` in the place of each registered value."""
    if not _known:
        return text
    return _any_of(tuple(_known)).sub(lambda match: f"${{{_known[match[0]]}}}", text)


@cache
def _any_of(values: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))


@cache
def fingerprint(name: str, value: str) -> str:
    """Tells whether a value is the same as before. It is slow, to make guessing the value slow."""
    data, salt = (text.encode(errors="replace") for text in (value, f"npu-farm {name}"))
    return hashlib.pbkdf2_hmac("sha256", data, salt, 50_000, 8).hex()


def private_folder(name: str) -> Path:
    """Returns the path of a folder for this user's secrets. It is in no store."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "npu-farm", name).absolute()
