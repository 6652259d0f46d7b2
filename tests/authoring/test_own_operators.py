"""A team's own operators and limits, without a change to the farm."""

import json
import re
from pathlib import Path

import pytest
import torch

import farm
from farm.operators.base import OPERATORS
from tests.support.command import invoke
from tests.support.rows import row, run_row

PAGE = Path(__file__).parents[2] / "docs" / "adding-an-operator.md"


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    entries = {name: OPERATORS[name] for name in OPERATORS.names()}
    monkeypatch.setattr(OPERATORS, "_entries", entries)
    path = tmp_path / "soft_cap.py"
    code = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[0]
    path.write_text(f"{code}\nprint('loaded')\n")
    return path


def test_the_tools_use_a_plugins_operator(plugin, tmp_path):
    assert invoke("generate", "SoftCap", "-o", tmp_path).exit_code == 2
    assert invoke("generate", "SoftCap", "-o", tmp_path, "--plugin", plugin).exit_code == 0
    del OPERATORS._entries["SoftCapOperation"]
    linted = invoke("lint", tmp_path, "--strict", "--plugin", plugin)
    assert (linted.exit_code, linted.stdout) == (0, "")
    OPERATORS._entries.clear()
    listed = invoke("operators", "--plugin", plugin, "--format", "json")
    assert [(each["op"], each["modes"]) for each in json.loads(listed.stdout)] == [
        ("SoftCapOperation", "Logits")
    ]


def test_a_plugins_own_rules_bind_even_without_atbs(plugin):
    exec(plugin.read_text(), {"__name__": __name__})
    outcome = run_row(row("SoftCap", {}, "2,3,4"), rules=False)
    assert (outcome.status, outcome.actual_error) == ("failed", "I:ERROR_INVALID_TENSOR_DIM_NUM")


def norm(inputs, params, *, of_columns=None):
    if params["layerType"] != 1:
        raise farm.Unsupported("only the plain norm")
    x, gamma = (each.float() for each in inputs)
    scale = torch.rsqrt(x[:, :of_columns].square().mean(-1, keepdim=True) + 1e-5)
    return [(x * scale * gamma).half()]


farm.implementation("RmsNormOperation", provider="team")(norm)
farm.implementation("RmsNormOperation", provider="aligned")(lambda x, p: norm(x, p, of_columns=64))


def test_without_rules_a_shape_that_atb_refuses_is_run_and_checked():
    odd = row("RmsNorm", {"layerType": 1}, "7,130;130")
    assert run_row(odd, provider="team").status == "failed"
    assert run_row(odd, provider="team", rules=False).status == "passed"
    assert run_row(odd, provider="aligned", rules=False).status == "failed"
    negative = odd | {"ExpectedError": "I:ERROR_INVALID_TENSOR_DIM"}
    assert run_row(negative, provider="team", rules=False).status == "unsupported"


def test_a_kernel_can_decline_a_mode():
    outcome = run_row(row("RmsNorm", {"layerType": 2}, "4,64;4,64;64"), provider="team")
    assert (outcome.status, outcome.reason) == ("unsupported", "only the plain norm")
