import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from farm.monitoring.gauges import GAUGES
from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.programs import needs
from tests.support.stores import add_run, result

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "configs"

RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load((CONFIGS / "prometheus/rules.yml").read_text())["groups"]
    for rule in group["rules"]
}
SCENARIOS = yaml.safe_load((CONFIGS / "prometheus/rules.test.yml").read_text())["tests"]


def checks_of(alert):
    """Of the first scenario about it, in order of time."""
    for scenario in SCENARIOS:
        if checks := [c for c in scenario["alert_rule_test"] if c["alertname"] == alert]:
            return checks
    return []


def run(*command):
    done = subprocess.run(command, cwd=CONFIGS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs("promtool")
def test_the_rules_pass_their_scenarios():
    assert "SUCCESS" in run("promtool", "test", "rules", "prometheus/rules.test.yml")


@pytest.mark.parametrize("alert", RULES)
def test_a_scenario_sees_the_rule_quiet_then_firing_then_cleared(alert):
    assert ["exp_alerts" in check for check in checks_of(alert)][:3] == [False, True, False]


@pytest.mark.parametrize("alert", RULES)
def test_the_command_that_an_alert_names_works(alert, tmp_path):
    (expected,) = checks_of(alert)[1]["exp_alerts"]
    add_run(Store(tmp_path), [result()], track=expected["exp_labels"].get("track", "default"))
    program, *arguments = shlex.split(expected["exp_annotations"]["command"])
    done = invoke(*arguments, "--results", tmp_path)
    assert (program, done.exit_code) == ("farm", 0), done.output


@needs("amtool")
@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=FarmNewFailures track=nightly", "operator-owners"),
        ("alertname=FarmNewFailures track=my-branch", "branch-authors"),
        ("alertname=FarmSilent track=default", "farm-admins"),
        ("alertname=FarmDeviceQuarantined soc=Ascend950", "farm-admins"),
    ],
)
def test_routing(labels, receiver):
    config = "--config.file=alertmanager/alertmanager.yml"
    assert run("amtool", "config", "routes", "test", config, *labels.split()).strip() == receiver


@needs("promtool")
def test_grafanas_queries_are_valid(tmp_path):
    panels = json.loads((CONFIGS / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run(
        "promtool", "check", "rules", tmp_path / "rules.yml"
    )


def gauges_in(path):
    return set(re.findall(r"\bfarm_\w+", path.read_text()))


def test_the_configs_use_only_gauges_that_exist():
    for name in ("prometheus/rules.yml", "grafana/dashboard.json"):
        assert gauges_in(CONFIGS / name) <= set(GAUGES)


def test_the_manual_lists_every_gauge_and_alert():
    manual = ROOT / "docs/alerts.md"
    assert gauges_in(manual) == set(GAUGES)
    assert set(re.findall(r"\bFarm[A-Z]\w+", manual.read_text())) == set(RULES)
