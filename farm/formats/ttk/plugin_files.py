"""What a plugin file offers to TTK's rows. It is read from the text, and nothing is executed."""

import ast
from functools import cache
from pathlib import Path

TABLES = ("__spec__", "__golden__", "__input__")
SPEC_SUFFIX = "TestSpec"
_PACKAGES = {"ttk", "tensorflow"}


@cache
def names_served(path: Path) -> frozenset[str] | None:
    """Returns the names of its APIs and spec classes, or None if it is not only TTK's plugin."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return None
    names: set[str] = set()
    imported: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add((node.module or "").partition(".")[0])
    mentions = sum(isinstance(node, ast.Name) and node.id in TABLES for node in ast.walk(tree))
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name.endswith(SPEC_SUFFIX):
            names.add(node.name)
        elif (
            isinstance(node, ast.Assign)
            and getattr(node.targets[0], "id", None) in TABLES
            and (keys := _keys(node.value)) is not None
        ):
            names |= keys
            mentions -= 1
    is_ttks = names or imported & _PACKAGES or path.parent.parts[-2:] == ("tests", "assets")
    # Only executing the file can tell what a computed table holds.
    return frozenset(names) if is_ttks and not mentions and "farm" not in imported else None


def _keys(table: ast.expr) -> set[str] | None:
    """Returns the keys at every depth, or None if one of them is computed."""
    if not isinstance(table, ast.Dict):
        return None
    keys: set[str] = set()
    for key, value in zip(table.keys, table.values, strict=True):
        inner = set() if isinstance(value, ast.Constant) else _keys(value)
        if not isinstance(key, ast.Constant) or inner is None:
            return None
        keys |= {str(key.value), *inner}
    return keys
