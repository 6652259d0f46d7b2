"""A stored job has a mark in the place of each `env` value and URL. They are found again here."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from farm.errors import FarmError
from farm.files import atomic
from farm.process.environment import BUILD_VARIABLE
from farm.secret_values import REFERENCE, SHORTEST, fingerprint, private_folder

log = logging.getLogger(__name__)

Fields = Mapping[str, Any]

URL = "notify"
"""The name under which URLs are withheld."""

_MARK = re.compile(r"<withheld ([0-9a-f]{16})>")


def withheld(name: str, value: str) -> str:
    """Returns the value as it may be stored. One that only names variables holds no secret."""
    own_text = REFERENCE.sub("", value).replace(f"${BUILD_VARIABLE}", "")
    if is_mark(value) or len(own_text) < SHORTEST:
        return value
    return f"<withheld {fingerprint(name, value)}>"


def is_mark(value: str) -> bool:
    return bool(_MARK.fullmatch(value))


def withhold(fields: dict[str, Any]) -> None:
    """Changes the fields of a job."""
    for env in _environments(fields):
        env.update({name: withheld(name, value) for name, value in env.items()})
    if URL in fields:
        fields[URL] = [withheld(URL, url) for url in fields[URL]]


def keep_privately(env: Mapping[str, str]) -> None:
    """Lets this user resume and replay on this host, whatever becomes of the job file."""
    folder = private_folder("env")
    for name, value in env.items():
        if withheld(name, value) != value:
            with suppress(OSError):  # The job file still has the value.
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with atomic.replacing(folder / fingerprint(name, value)) as draft:
                    draft.touch(mode=0o600)
                    draft.write_bytes(value.encode(errors="replace"))


def revealed(env: Mapping[str, str], in_file: Mapping[str, str]) -> dict[str, str]:
    """Returns a stored `env` with its values. `in_file` is what the job file has now."""
    return {name: _revealed(name, value, in_file.get(name)) for name, value in env.items()}


def _revealed(name: str, value: str, in_file: str | None) -> str:
    if not (mark := _MARK.fullmatch(value)):
        return value
    candidates = [in_file, os.environ.get(name)]
    with suppress(OSError):
        candidates.append((private_folder("env") / mark[1]).read_bytes().decode(errors="replace"))
    for candidate in candidates:
        if candidate is not None and withheld(name, candidate) == value:
            return candidate
    if in_file is None:
        raise FarmError(
            f"the store does not keep the value of {name} from the job's `env`, and the job file "
            f"no longer gives it here; export {name} exactly as the job had it"
        )
    log.warning("%s has changed in the job file since the run, and has its new value", name)
    return in_file


def _environments(fields: Fields) -> Iterator[dict[str, str]]:
    for section in (fields, *fields.get("per_soc", {}).values()):
        yield section.get("env", {})
