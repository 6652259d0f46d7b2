"""Running a row against a kernel that a test defines."""

from unittest.mock import patch

import farm
from farm.providers.plugins import IMPLEMENTATIONS
from tests.support import rows, ttk

farm.implementation("NoSuchOperation", provider="planted-here")(lambda inputs, params: [])

BRIEF = {"budget_s": 0.01}


def run_with(kernel, cells, **settings):
    """Takes an ATB row or a TTK row."""
    is_ttk = "api_name" in cells
    with patch.dict(
        IMPLEMENTATIONS["planted-here"], {cells.get("OpName") or cells["api_name"]: kernel}
    ):
        return (ttk if is_ttk else rows).run_row(cells, provider="planted-here", **settings)


def passes(kernel, cells, **settings):
    outcome = run_with(kernel, cells, **settings)
    assert outcome.status == "passed", outcome.reason
    return outcome


def why_it_fails(kernel, cells, **settings):
    outcome = run_with(kernel, cells, **settings)
    assert (outcome.status, outcome.timing) == ("failed", None), outcome.reason
    assert outcome.accuracy.error_ratio > 1
    return outcome.reason
