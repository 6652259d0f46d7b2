"""Recognising a name that was probably meant to be another."""

import re


def differs_only_in_style(name: str, other: str) -> bool:
    """Says whether the names are equal apart from case, spaces and punctuation."""
    return _letters(name) == _letters(other)


def is_near_miss(name: str, other: str) -> bool:
    """Says whether, style apart, at most one letter is wrong, missing, added or swapped."""
    first, second = _letters(name), _letters(other)
    while first and first[0] == second[:1]:
        first, second = first[1:], second[1:]
    while first and first[-1] == second[-1:]:
        first, second = first[:-1], second[:-1]
    return max(len(first), len(second)) <= 1 or (len(first) == 2 and first == second[::-1])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
