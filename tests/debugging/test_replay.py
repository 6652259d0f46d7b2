import json
import shlex

import pytest

from farm.formats.loading import load
from tests.support.command import invoke, spawn
from tests.support.rows import add_row, write_rows
from tests.support.stores import add_run, records
from tests.support.sweeps import attempts, results


def replay(store, *args, status=1):
    done = invoke("replay", *args, "--results", store, "--format", "json")
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", ["tail", "from_file", "ttk"])
def test_the_store_alone_gives_the_same_wrong_bits(swept, case):
    (step,) = replay(swept, case)
    stored = next(record for record in results(swept) if record["case_name"] == case)
    assert (step["output_hash"], step["diagnosis"]) == (stored["output_hash"], "tail")
    assert step["note"].startswith("the same wrong bits")


def test_in_process_the_kernel_prints_beside_the_json(swept):
    done = spawn("replay", "sound", "--in-process", "--results", swept, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)[0]["status"]) == (0, "passed")
    assert "adding" in done.stderr


def test_several_providers(swept):
    steps = replay(swept, "layout", "--provider", "buggy,fixed", "--provider", "torch")
    assert [(step["provider"], step["status"]) for step in steps] == [
        ("buggy", "failed"),
        ("fixed", "passed"),
        ("torch", "passed"),
    ]
    assert replay(swept, "Linear", "--provider", "fixed", status=3)[0]["status"] == "unsupported"


def test_a_new_plugin_wins_over_the_stored_one(swept, tmp_path):
    plugin = tmp_path / "fix.py"
    plugin.write_text(
        "import farm\n"
        "farm.implementation('ElewiseOperation', provider='buggy')(lambda x, _: [x[0] + x[1]])\n"
    )
    (step,) = replay(swept, "layout", "--plugin", plugin, status=0)
    assert step["note"].startswith("it was failed")


@pytest.mark.parametrize(("case", "status"), [("segfault", "crashed"), ("hang", "timeout")])
def test_a_crash_or_hang_is_reported_with_its_stack(swept, case, status):
    done = invoke("replay", case, "--timeout", 2, "--provider", "buggy,torch", "--results", swept)
    assert done.exit_code == 1
    assert f"Status      {status}" in done.stdout
    assert " in add\n" in done.stdout
    assert "passed" in done.stdout.splitlines()[-1]


def test_shrunk_rows_fail_the_same_way_in_a_sweep(swept, tmp_path):
    shapes = {}
    for case in ("tail", "Linear", "ttk", "segfault"):
        path = tmp_path / f"{case}.csv"
        done = invoke("replay", case, "--shrink", "-o", path, "--results", swept)
        shapes[case] = load([path]).cases[0].shapes
    assert shapes == {
        "tail": ((1, 65), (1, 65)),
        "Linear": ((1, 1), (65, 1)),
        "ttk": ((1, 65), (1, 65)),
        "segfault": ((1, 9), (1, 9)),
    }
    _, _, _, *flags = shlex.split(done.stderr.splitlines()[-1])
    spawn("run", tmp_path, *flags, "--results", tmp_path / "store")
    verdicts = {r["case_name"]: r["diagnosis"] or r["status"] for r in results(tmp_path / "store")}
    assert verdicts == {f"{case}_shrunk": "tail" for case in shapes} | {
        "segfault_shrunk": "crashed"
    }


@pytest.mark.parametrize(
    ("case", "cures"),
    [
        ("from_file", {"aligned"}),
        ("ttk", {"aligned"}),
        ("half", {"float32"}),
        ("layout", {"ones"}),
        ("race", set()),
    ],
)
def test_probes(swept, case, cures):
    _, *probes = replay(swept, case, "--probe")
    assert [step["step"] for step in probes] == ["float32", "aligned", "ones", "again"]
    assert {step["step"] for step in probes if step["cured"]} == cures
    assert ("a race" in probes[-1]["note"]) == (case == "race")


def test_a_passing_case_is_not_shrunk(swept, tmp_path):
    replay(swept, "sound", "--shrink", "-o", tmp_path / "row.csv", status=0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["unreadable"], "InShape"),
        (["other_soc"], "not for Ascend910B"),
        (["tail", "--provider", "nobody"], "unknown provider 'nobody'"),
        (["sound", "--provider", "torch,nobody"], "unknown provider 'nobody'"),
        (["tail", "--plugin", "absent.py"], "absent.py"),
        (["tail", "--device", "abacus"], "unknown device"),
        (["tail", "--timeout", "0"], "timeout"),
        (["tail", "-o", "row.csv"], "goes with --shrink"),
        (["negative", "--shrink"], "refuse"),
    ],
)
def test_bad_requests(swept, args, message):
    done = invoke("replay", *args, "--results", swept)
    assert done.exit_code == 2
    assert message in done.stderr


SLIP = """
import farm

@farm.implementation("ElewiseOperation", provider="mine")
def add(inputs, params):
    total = inputs[0].double() + inputs[1].double()
    if total.shape[-1] % 64 and total.shape[-1] > 32 and inputs[0].element_size() == 2:
        total *= 1.003
    return [total.to(inputs[0].dtype)]
"""


def test_a_slip_that_still_passes_is_explained_probed_and_shrunk(store, tmp_path):
    (tmp_path / "slip.py").write_text(SLIP)
    cases = write_rows(tmp_path / "cases.csv", [add_row("slip", "48,200")])
    flags = ["--plugin", tmp_path / "slip.py", "--workers", 1, "--results", store.root]
    assert spawn("run", cases, *flags).returncode == 0
    (slipped,) = attempts(store.root)
    sound = {name: slipped[name] for name in slipped if name not in ("run_id", "started_at")}
    add_run(store, [sound | {"error_ratio": slipped["error_ratio"] / 8}], day=0)

    (regression,) = records(store, "explain", "slip")["regressions"]
    assert (regression["kind"], regression["after"]) == ("precision", slipped["error_ratio"])
    assert regression["group"] in invoke("explain", "slip", "--results", store.root).stdout
    small = tmp_path / "small.csv"
    _, *probes, shrunk = replay(store.root, "slip", "--probe", "--shrink", "-o", small, status=0)
    cured = {step["step"]: step["cured"] for step in probes}
    assert cured == {"float32": True, "aligned": True, "ones": False, "again": False}
    assert load([small]).cases[0].shapes == ((1, 33), (1, 33))
    assert shrunk["error_ratio"] > slipped["error_ratio"] / 2
