"""The version of one function in a plugin's file, which may hold the kernel under test too."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@cache
def version(function: Callable[..., object]) -> str:
    """Changes with the function's code, and with that of what it uses from the same file.

    It does not change with other code in the file, with comments, or with formatting.
    """
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    if code is None or not Path(code.co_filename).is_file():
        return "unknown"
    statements = ast.parse(Path(code.co_filename).read_bytes()).body
    used = [each for each in statements if code.co_firstlineno <= (each.end_lineno or 0)][:1]
    for statement in used:  # It grows meanwhile.
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        names -= set(_local_names(statement))
        used += [each for each in statements if each not in used and names & set(_defined(each))]
    text = "\n".join(ast.unparse(each) for each in statements if each in used)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _defined(node: ast.AST) -> Iterator[str]:
    """Yields the names that a statement at the top of a file binds."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)


def _local_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef):
        yield from (node.arg for node in ast.walk(statement.args) if isinstance(node, ast.arg))
        for inner in statement.body:
            yield from _defined(inner)
