import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from farm.store.layout import Store
from tests.support import warm

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("FARM_RESULTS", None)
# A shell starts background jobs with SIGINT ignored, and the tested commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not os.environ.get("FARM_TEST_COLD"):
    warm.start_server()
sys.executable = warm.python()

settings.register_profile(
    "farm",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("farm")


@pytest.fixture(scope="session")
def real_data():
    """Third-party samples, whose licences keep them out of this repository."""
    folder = Path(os.environ.get("FARM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("third-party sample data is absent; FARM_TEST_DATA names its folder")
    return folder


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")
