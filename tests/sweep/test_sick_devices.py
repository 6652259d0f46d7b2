import json
import socket

from tests.support import ascend
from tests.support.command import invoke, spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, by_name, faulty_row, results

CARD = f"{socket.gethostname()}:npu:{{}}".format


def states(store):
    records = json.loads(invoke("info", "--results", store, "--format", "json").stdout)
    return {row["device_id"]: row["state"] for row in records if row["state"] != "ready"}


def test_a_card_that_falls_sick_is_quarantined_and_its_case_is_not_blamed(tmp_path):
    """A bad kernel faults a sound card too, and that is the kernel's fault."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        f"if os.path.exists(sick := {str(tmp_path / 'sick')!r}):\n"
        "    os.environ['DOUBLE_NPU_SICK'] = open(sick).read()\n"
    )
    env = ascend.environment(count=2)
    env["PYTHONPATH"] += f":{tmp_path}"
    rows = [faulty_row(f"add{number}") for number in range(20)]
    rows[5] = faulty_row("unlucky", fault="card_breaks", marker=str(tmp_path / "sick"))
    rows[15] = faulty_row("bad_kernel", fault="device", cells={"TestType": "Performance"})
    run = ["run", write_rows(tmp_path / "rows.csv", rows), *FAULTY, "--results", tmp_path]

    assert spawn(*run, env=env).returncode == 1
    stored = by_name(results(tmp_path))
    assert {name for name, row in stored.items() if row["status"] != "passed"} == {"bad_kernel"}
    assert stored["bad_kernel"]["status"] == "crashed"
    sick = CARD((tmp_path / "sick").read_text())
    unlucky = [row for row in attempts(tmp_path) if row["case_name"] == "unlucky"]
    assert [(row["status"], row["device_id"] == sick) for row in unlucky] == [
        ("error", True),
        ("passed", False),
    ]
    assert states(tmp_path) == {sick: "quarantined"}

    sound = stored["unlucky"]["device_id"]
    assert invoke("device", "drain", sound, "--results", tmp_path).exit_code == 0
    done = spawn(*run, env=ascend.environment(count=2))
    assert (done.returncode, "no device left for Ascend910B" in done.stdout) == (3, True)

    assert invoke("device", "release", sick, "--results", tmp_path).exit_code == 0
    assert states(tmp_path) == {sound: "drained"}


def test_a_device_id_that_cannot_be_one_is_refused(tmp_path):
    assert invoke("device", "drain", "3", "--results", tmp_path).exit_code == 2
    assert invoke("device", "release", CARD(0), "--results", tmp_path).exit_code == 2
