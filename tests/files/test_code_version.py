import runpy
from itertools import count

import pytest

from farm.files.code_version import version

PLUGIN = """
import functools

SCALE = 2
TILE = 16


def widened(x):
    return x * SCALE


def kernel(inputs, params):
    return [inputs[0] + TILE]


@functools.cache
def reference(inputs, params):
    kernel = widened(inputs[0])  # A local name.
    return [kernel]
"""


@pytest.fixture
def version_of(tmp_path):
    numbers = count()

    def of(text):
        path = tmp_path / f"plugin{next(numbers)}.py"
        path.write_text(text)
        return version(runpy.run_path(str(path))["reference"])

    return of


@pytest.mark.parametrize(
    ("old", "new", "restarts"),
    [
        ("+ TILE", "- TILE", False),
        ("TILE = 16", "TILE = 32", False),
        ("import functools", "# A comment.\nimport functools\nimport os", False),
        ("# A local name.", "", False),
        ("return [kernel]", "return [-kernel]", True),
        ("x * SCALE", "x / SCALE", True),
        ("SCALE = 2", "SCALE = 3", True),
    ],
)
def test_a_version_follows_only_what_the_function_uses(version_of, old, new, restarts):
    assert (version_of(PLUGIN) != version_of(PLUGIN.replace(old, new))) == restarts


def test_a_function_with_no_python_source_has_no_version():
    assert version(abs) == "unknown"
