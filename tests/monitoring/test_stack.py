"""The real Prometheus, Alertmanager and Pushgateway, started as a user starts them."""

import json
import queue
import shlex
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from types import SimpleNamespace

import psutil
import pytest
import yaml

from farm.reporting.addresses import Addresses
from farm.store.layout import Store
from tests.support.command import invoke, spawn
from tests.support.monitoring import eventually, get, values
from tests.support.programs import needs
from tests.support.stores import add_run, add_series, files_with, result

pytestmark = needs("prometheus", "prometheus-alertmanager", "prometheus-pushgateway")

CONFIGS = Path(__file__).parents[2] / "configs"


def hurried_configs(folder):
    """The shipped files, with their minutes cut to a second or less."""
    shutil.copytree(CONFIGS, folder)
    intervals = ("scrape_interval", "scrape_timeout", "evaluation_interval")
    for name, section, timing in (
        ("prometheus", "global", dict.fromkeys(intervals, "1s")),
        ("alertmanager", "route", {"group_wait": "0s", "group_interval": "500ms"}),
    ):
        path = folder / name / f"{name}.yml"
        config = yaml.safe_load(path.read_text())
        config[section] |= timing
        path.write_text(yaml.safe_dump(config))
    return folder


@pytest.fixture(scope="module")
def webhook():
    messages = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    def next_about(alert):
        while (message := messages.get(timeout=120))["groupLabels"]["alertname"] != alert:
            pass
        return message

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/"
        yield SimpleNamespace(url=url, next_about=next_about)
        server.shutdown()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, webhook):
    folder = tmp_path_factory.mktemp("stack")
    store = Store(folder / "results")
    add_series(store, track="nightly", error_ratio=[0.1, 0.1])
    options = ["--configs", hurried_configs(folder / "configs"), "--webhook", webhook.url]
    up = spawn("stack", "up", "--port", 0, *options, "--results", store.root, "--format", "json")
    assert up.returncode == 0, up.stderr
    servers = json.loads(up.stdout)
    processes = [psutil.Process(server["pid"]) for server in servers]
    urls = {server["name"]: server["url"] for server in servers}
    yield SimpleNamespace(store=store, processes=processes, **urls)
    assert invoke("stack", "down", "--results", store.root).exit_code == 0
    assert not any(each.is_running() and each.status() != "zombie" for each in processes)
    assert invoke("stack", "status", "--results", store.root).exit_code == 1


def test_a_precision_regression_reaches_the_webhook_and_then_resolves(stack, webhook):
    def ask(path):
        return json.loads(get(f"{stack.prometheus}/api/v1/{path}"))["data"]

    eventually(lambda: ask("query?query=farm_precision_regressions==0")["result"])
    eventually(lambda: ask("alertmanagers")["activeAlertmanagers"])

    add_run(stack.store, [result(error_ratio=0.6)], track="nightly")
    message = webhook.next_about("FarmPrecisionRegression")
    assert (message["status"], message["receiver"]) == ("firing", "operator-owners")
    (alert,) = message["alerts"]
    labels = {"track": "nightly", "soc": "Ascend910B", "op": "ElewiseOperation"}
    assert labels.items() <= alert["labels"].items()
    link = alert["annotations"]["dashboard"]
    filters = {"soc": "Ascend910B", "status": "precision", "op": "ElewiseOperation"}
    assert link == Addresses(stack.farm).cases("nightly", **filters)
    assert "<html" in get(link)
    assert not files_with(webhook.url, stack.store.root)
    _, *command = shlex.split(alert["annotations"]["command"])
    detail = invoke(*command, "--results", stack.store.root, "--format", "json")
    assert [(each["case_name"], each["after"]) for each in json.loads(detail.stdout)] == [
        ("Add", 0.6)
    ]

    add_run(stack.store, [result(error_ratio=0.1)], track="nightly")
    assert webhook.next_about("FarmPrecisionRegression")["status"] == "resolved"


def test_each_server_has_one_port_and_talks_on_loopback_alone(stack):
    for process in stack.processes:
        connections = process.net_connections()
        assert [each.laddr.ip for each in connections if not each.raddr] == ["127.0.0.1"]
        assert all(each.raddr.ip == "127.0.0.1" for each in connections if each.raddr)


def test_a_push_replaces_its_whole_group(stack, tmp_path):
    for track in ("gone", "kept"):
        add_run(Store(tmp_path / track), [result()], track=track)
        done = invoke("metrics", "--results", tmp_path / track, "--push", stack.pushgateway)
        assert done.exit_code == 0, done.output
    held = get(f"{stack.pushgateway}/metrics")
    assert values(held, "farm_operator_passed_cases", job="farm", track="kept") == [1]
    assert not values(held, "farm_operator_passed_cases", track="gone")


def test_a_push_to_something_else_is_an_error(stack):
    done = invoke("metrics", "--results", stack.store.root, "--push", stack.farm)
    assert done.exit_code == 2
    assert "cannot push" in done.stderr


def test_it_does_not_start_twice(stack):
    assert invoke("stack", "status", "--results", stack.store.root).exit_code == 0
    done = invoke("stack", "up", "--port", 0, "--results", stack.store.root)
    assert done.exit_code == 2
    assert "already up" in done.stderr


def test_when_one_server_rejects_its_config_none_is_left_running(tmp_path):
    configs = hurried_configs(tmp_path / "configs")
    (configs / "prometheus" / "rules.yml").write_text("groups: [{name: a, rules: [{alert: B}]}]")
    before = set(psutil.Process().children())
    done = invoke("stack", "up", "--port", 0, "--configs", configs, "--results", tmp_path)
    assert done.exit_code == 2
    assert "prometheus did not start" in done.stderr
    assert "rules.yml" in done.stderr
    assert all(each.status() == "zombie" for each in set(psutil.Process().children()) - before)


@pytest.mark.parametrize("content", [b"", b"a: [", b"\x00\xff\xfe\x00", b"rule_files: 3"])
def test_an_unreadable_config_is_named(tmp_path, content):
    configs = hurried_configs(tmp_path / "configs")
    (configs / "prometheus" / "prometheus.yml").write_bytes(content)
    done = invoke("stack", "up", "--port", 0, "--configs", configs, "--results", tmp_path)
    assert done.exit_code == 2
    assert "prometheus.yml" in done.stderr


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = invoke("stack", "up", "--port", port, "--configs", CONFIGS, "--results", tmp_path)
    assert done.exit_code == 2
    assert f"cannot have port {port}" in done.stderr
