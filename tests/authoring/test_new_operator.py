"""The page on adding an operator, followed as it is written."""

import re
from pathlib import Path

from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.loading import load
from farm.formats.running import run_case
from farm.operators.base import OPERATORS
from tests.support.command import invoke

PAGE = Path(__file__).parents[2] / "docs" / "adding-an-operator.md"


def test_one_module_and_its_test_are_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(
        OPERATORS, "_entries", {name: OPERATORS[name] for name in OPERATORS.names()}
    )
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, names)
    names["test_soft_cap"]()

    assert invoke("generate", "SoftCap", "-o", tmp_path).stderr == ""
    assert invoke("lint", tmp_path).stdout == ""
    cases = load([tmp_path / "soft_cap_func.csv"]).cases
    assert {case.shapes for case in cases} >= {((2, n),) for n in (8192, 8193, 16384, 16385)}
    for case in cases:
        assert {run_case(case, Context(Cpu(), soc=soc)).status for soc in case.socs} == {"passed"}
