"""A repository's CODEOWNERS file, as GitHub and GitLab read it."""

import logging
import re
from collections.abc import Iterable
from typing import NamedTuple

from codeowners import CodeOwners

log = logging.getLogger(__name__)

PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
"""The first of these that exists counts."""

_COMMENT = re.compile(r"(^|\s)#.*")
_SECTION = re.compile(r"\^?\[([^]]+)\](?:\[\d+\])?(?:\s+(.*))?")
_EVERYTHING = ("*", "**", "/**", "**/*", "/**/*")


class Owner(NamedTuple):
    name: str
    is_default: bool
    """The rule that names this owner is one for every file."""


class OwnerRules:
    """In each of GitLab's sections, the last rule that matches counts. GitHub has one section."""

    def __init__(self, text: str, origin: str) -> None:
        """A line that cannot be read is named, with `origin`, and left out."""
        sections: dict[str, list[str]] = {}
        section = defaults = ""
        for number, whole in enumerate(text.splitlines(), start=1):
            line = _COMMENT.sub("", whole).strip()
            if heading := _SECTION.fullmatch(line):
                section, defaults = heading[1].lower(), heading[2] or ""
            elif line:
                pattern, *owners = re.split(r"(?<!\\)\s+", line)
                names = re.findall(r"[^\s,;\uff0c\u3001]+", " ".join(owners) or defaults)
                if problem := _problem(pattern, names):
                    log.warning("%s:%d: %s, so the line is left out", origin, number, problem)
                else:
                    sections.setdefault(section, []).append(" ".join([pattern, *names]))
        self._sections = [CodeOwners("\n".join(lines)) for lines in sections.values()]

    def of(self, path: str) -> list[Owner]:
        """`path` starts at the top of the repository. That of a folder ends with a slash."""
        matches = (section.matching_line(path) for section in self._sections)
        return [
            Owner(name, pattern in _EVERYTHING)
            for owners, _, pattern, _ in matches
            for _, name in owners
        ]


def _problem(pattern: str, names: Iterable[str]) -> str | None:
    if pattern.startswith("!"):
        return "a pattern cannot be negated"
    try:
        CodeOwners(f"{pattern} @owner")
    except (ValueError, re.error):
        return f"{pattern!r} is not a valid pattern"
    wrong = (name for name in names if not re.fullmatch(r"\S*@\S+", name))
    return next((f"{name!r} is not a @name or a mail address" for name in wrong), None)
