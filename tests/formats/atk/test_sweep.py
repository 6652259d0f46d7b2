"""ATK cases through the commands, on the aclnn provider."""

import json
import shutil

from tests.support import aclnn, atk
from tests.support.ascend import environment
from tests.support.command import invoke, spawn

EXECUTOR = """
class Api(BaseApi):
    def __call__(self, data, with_output=False):
        return data.args[0] + data.kwargs["alpha"] * data.args[1]
"""


def test_a_fault_opens_a_regression_and_is_explained_and_shrunk(tmp_path):
    cann, cases, store = aclnn.install(tmp_path / "cann"), tmp_path / "cases", tmp_path / "results"
    atk.with_executor(cases, atk.add(shape=(40, 70)), EXECUTOR)

    def farm(*args, **double):
        env = environment(count=1, **double) | {"ASCEND_HOME_PATH": str(cann)}
        return spawn(*args, env=env, cwd=tmp_path)

    sweep = ("run", cases, "--atk-executors", "--provider", "aclnn")
    assert farm(*sweep).returncode == 0
    assert farm(*sweep, aclnn_fault="ignores alpha").returncode == 1
    shutil.rmtree(cases)

    listed = invoke("regressions", "--results", store, "--format", "json")
    assert [(each["kind"], each["op"]) for each in json.loads(listed.stdout)] == [
        ("status", "aclnnAdd")
    ]
    assert "elements are bad" in invoke("explain", "aclnnAdd_0", "--results", store).stdout

    replayed = farm("replay", "aclnnAdd_0", "--shrink", aclnn_fault="ignores alpha")
    assert (replayed.returncode, "the same wrong bits" in replayed.stdout) == (1, True)
    (shrunk,) = tmp_path.glob("aclnnAdd_0_shrunk_*.json")
    assert max(json.loads(shrunk.read_text())[0]["inputs"][0]["shape"]) < 40
