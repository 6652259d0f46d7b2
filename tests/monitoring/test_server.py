import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock
from urllib.error import HTTPError
from urllib.parse import quote

import psutil
import pytest

from farm.analysis.regressions import accept, read_changes
from farm.monitoring import watch
from farm.store.layout import Store
from tests.support.command import FARM, invoke
from tests.support.monitoring import AWKWARD, get, serving, values
from tests.support.stores import add_run, add_series, live_run, result


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


@pytest.fixture
def work(monkeypatch):
    """Counts the readings of the store, and the searches of its history."""
    spies = Mock(read_metrics=Mock(wraps=watch.read_metrics), find=Mock(wraps=watch.read_changes))
    monkeypatch.setattr(watch, "read_metrics", spies.read_metrics)
    monkeypatch.setattr(watch, "read_changes", spies.find)
    return lambda: (spies.read_metrics.call_count, spies.find.call_count)


def test_the_command_listens_on_loopback_alone_without_torch_or_ray_and_stops_cleanly(store):
    add_run(store, [result()])
    command = [*FARM, "serve", "--port", "0", "--results", store.root]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[2].rstrip("/")
            assert get(f"{url}/metrics") == invoke("metrics", "--results", store.root).stdout
            assert "Nothing broke" in get(url)
            assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
            loaded = " ".join(each.path for each in server.memory_maps())
            assert "libtorch" not in loaded
            assert "_raylet" not in loaded
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)


def test_a_scrape_when_nothing_has_changed_recomputes_nothing(store, work):
    add_series(store, error_ratio=[0.1, 0.5])
    with serving(store) as url, ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(get, [f"{url}/metrics"] * 8))) == 1
        assert work() == (1, 1)


def test_live_results_and_other_tracks_do_not_make_it_search_history_again(store, work):
    add_run(store, [result()])
    with serving(store) as url:
        get(f"{url}/metrics")
        writer = live_run(store, [result(status="failed")])
        assert values(get(f"{url}/metrics"), "farm_live_finished_cases") == [1]
        writer.add(result("B", row_id="b"))
        writer.flush()
        assert values(get(f"{url}/metrics"), "farm_live_finished_cases") == [2]
        assert work() == (3, 1)
        add_run(store, [result()], track="branch")
        get(f"{url}/metrics")
        assert work() == (4, 2)
        writer.finish()
        assert values(get(f"{url}/metrics"), "farm_status_regressions", track="default") == [1]


def test_an_acceptance_shows_in_the_next_scrape_and_page(store):
    add_series(store, error_ratio=[0.1, 0.5])
    with serving(store) as url:
        assert values(get(f"{url}/metrics"), "farm_precision_regressions") == [1]
        assert "1 case got worse" in get(url)
        accept(store, read_changes(store, store.runs("default")).changes, "meant", "me")
        assert values(get(f"{url}/metrics"), "farm_precision_regressions") == [0]
        assert "Nothing broke" in get(url)


def test_a_killed_driver_is_noticed_though_it_changed_no_file(store):
    script = f"""
from pathlib import Path
from farm.store.layout import Store
from tests.support.stores import live_run, result
writer = live_run(Store(Path({str(store.root)!r})), [result()], planned=2)
input("started\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as driver, serving(store) as url:
        driver.stdout.readline()
        assert values(get(f"{url}/metrics"), "farm_live_runs") == [1]
        assert "has reached 1 of 2 rows" in get(url)
        driver.kill()
        driver.wait()
        assert values(get(f"{url}/metrics"), "farm_incomplete_runs") == [1]
        assert "stopped early: the driver died" in get(url)


def test_the_page_is_of_a_main_track_unless_another_is_asked_for(store):
    with serving(store) as url:
        assert "farm run" in get(url)
        add_run(store, [result()], track="nightly")
        add_run(store, [result(status="failed")], track=AWKWARD)
        assert "Nothing broke" in get(url)
        assert "1 row not passing" in get(f"{url}/?track={quote(AWKWARD)}")


@pytest.mark.parametrize("path", ["/elsewhere", "/?track=unheard-of"])
def test_anything_else_is_not_found(store, path):
    add_run(store, [result()])
    with serving(store) as url, pytest.raises(HTTPError, match="404") as refusal:
        get(url + path)
    assert refusal.value.headers.get_content_type() == "text/plain"


def test_a_failed_reading_is_a_failed_scrape_and_never_a_stale_one(store, monkeypatch):
    with serving(store) as url:
        get(f"{url}/metrics")
        add_run(store, [result()])
        with monkeypatch.context() as patch, pytest.raises(HTTPError, match="500"):  # noqa: PT012
            patch.setattr(watch, "read_metrics", Mock(side_effect=OSError("the disk has gone")))
            get(f"{url}/metrics")
        assert values(get(f"{url}/metrics"), "farm_operator_passed_cases") == [1]


def test_a_port_in_use_is_a_usage_error(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = invoke("serve", "--port", taken.getsockname()[1], "--results", store.root)
    assert done.exit_code == 2
    assert "choose another --port" in done.stderr
