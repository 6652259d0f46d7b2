"""Operators, SoCs, owners and cases as users type them."""

from collections.abc import Collection


def is_op(op: str, typed: str) -> bool:
    """Users may leave out `Operation`, and ignore case."""
    return op.lower().removesuffix("operation") == typed.lower().removesuffix("operation")


def is_soc(soc: str, typed: str) -> bool:
    """Users may leave out `Ascend`, and ignore case."""
    return soc.lower().removeprefix("ascend") == typed.lower().removeprefix("ascend")


def is_owner(owner: str, typed: str) -> bool:
    """Users may leave out the `@`, and ignore case."""
    return owner.lower().removeprefix("@") == typed.lower().removeprefix("@")


def case_ids(typed: str, known: Collection[tuple[str, str]]) -> list[str]:
    """Finds, among pairs of id and name, the cases with this name, id, or beginning of an id."""
    found = [id_ for id_, name in known if typed in (id_, name)] or [
        id_
        for id_, name in known
        if name.lower() == typed.lower() or (len(typed) >= 6 and id_.startswith(typed))
    ]
    return list(dict.fromkeys(found))
