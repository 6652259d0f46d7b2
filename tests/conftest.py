import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from farm.store.layout import Store
from tests.support import warm

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("FARM_RESULTS", None)
os.environ.pop("COLUMNS", None)  # Tables would be wrapped to it.
_STATE = tempfile.TemporaryDirectory(prefix="farm-state-")
os.environ["XDG_STATE_HOME"] = _STATE.name
# A shell starts background jobs with SIGINT ignored, and the tested commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not os.environ.get("FARM_TEST_COLD"):
    warm.start_server()
sys.executable = warm.python()
multiprocessing.set_executable(sys.executable)

settings.register_profile(
    "farm",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    phases=[phase for phase in Phase if phase is not Phase.explain],
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("farm")

SLOW = ("formats/custom", "test_", "sweep", "cluster", "formats/simulator", "monitoring")
"""The starts of paths below tests/. These run first, so that no worker ends long after the rest."""


def pytest_collection_modifyitems(items):
    def rank(item):
        path = item.nodeid.removeprefix("tests/")
        return next((n for n, start in enumerate(SLOW) if path.startswith(start)), len(SLOW))

    items.sort(key=rank)


@pytest.fixture(scope="session")
def real_data():
    """Third-party samples, whose licences keep them out of this repository."""
    folder = Path(os.environ.get("FARM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        if "FARM_TEST_DATA" in os.environ:
            pytest.fail(f"FARM_TEST_DATA names {folder}, which is no folder", pytrace=False)
        pytest.skip("third-party sample data is absent; FARM_TEST_DATA names its folder")
    return folder.resolve()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")
