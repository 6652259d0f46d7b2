import json
from datetime import datetime, timedelta, timezone

import pytest

from farm.errors import FarmError
from farm.job.reading import assemble
from farm.peaks import Peaks
from farm.store.peaks import StoredPeaks, read_peaks
from tests.support.command import invoke
from tests.support.stores import add_run, add_series, records, result


def timed(name, latency_us, share, **columns):
    limit = {"roofline_share": share, "bound": "memory", "bytes_moved": 1000}
    return result(name, latency_us=latency_us, **limit | columns)


def test_cases_are_ranked_by_the_time_that_they_lose(store):
    rows = [timed("small", 10.0, 0.1), timed("large", 1000.0, 0.9), timed("fast", 10.0, 1.2)]
    rows += [timed("noisy", 9000.0, 0.1, disturbed=True), timed("wrong", 9.0, 0.1, status="failed")]
    add_run(store, [*rows, result("func"), result("imported", latency_us=5.0)])
    lost = [(each["case_name"], round(each["lost_us"])) for each in records(store, "roofline")]
    assert lost == [("large", 100), ("small", 9), ("fast", -2), ("noisy", 8100)]
    done = invoke("roofline", "--results", store.root)
    assert "that have no limit, or that did not pass: 2" in done.stderr


def test_nothing_to_rank_and_an_incomplete_run_are_not_exit_0(store):
    add_run(store, [result()])
    assert records(store, "roofline", status=3) == []
    add_run(store, [timed("add", 10.0, 0.5)], stopped_by="the deadline came")
    assert len(records(store, "roofline", status=3)) == 1


def test_compare_says_whether_the_slower_chip_is_further_from_its_limit(store):
    rows = [timed("weaker chip", 10.0, 0.5), timed("weaker kernel", 10.0, 0.8)]
    rows += [
        timed("weaker chip", 12.0, 0.6, soc="Ascend950"),
        timed("weaker kernel", 20.0, 0.2, soc="Ascend950"),
    ]
    add_run(store, rows)
    found = records(store, "compare", "910B", "950")
    ratios = {pair["case_name"]: pair["share_ratio"] for pair in found["pairs"]}
    assert ratios == pytest.approx({"weaker chip": 1.2, "weaker kernel": 0.25})
    assert (found["slower"], found["slower_in_share"]) == (2, 1)
    assert (
        "its own limit too: 1" in invoke("compare", "910B", "950", "--results", store.root).stdout
    )


def kernel(name, core="AI_VECTOR_CORE", launches=1):
    return {"name": name, "core": core, "launches": launches, "us": 1.0}


@pytest.mark.parametrize(
    ("after", "suspects"),
    [
        ([kernel("Add")], []),
        ([kernel("Add"), kernel("Cast", launches=2)], ["more kernels: Cast x2"]),
        ([kernel("AddV2")], ["other kernels: Add -> AddV2"]),
        (
            [kernel("AddAiCpu", "AI_CPU")],
            ["now on the AI CPU: AddAiCpu", "other kernels: Add -> AddAiCpu"],
        ),
    ],
)
def test_a_slowdown_names_the_kernels_that_changed(store, after, suspects):
    times = [10.0] * 8 + [30.0] * 4
    kernels = [[kernel("Add")]] * 8 + [after] * 4
    add_series(store, latency_us=times, kernel_us=times, kernels=kernels)
    [change] = records(store, "regressions")
    assert change["suspects"] == suspects


def test_peaks_are_measured_again_when_old_or_damaged(store):
    store.root.mkdir(exist_ok=True)
    path = store.root / "peaks.json"
    StoredPeaks(store, {}).add("chip", Peaks(memory_gb_s=10))
    assert [StoredPeaks(store, {}).are_due(chip) for chip in ("chip", "other")] == [False, True]
    yesterday = (datetime.now(timezone.utc) - timedelta(days=1)).isoformat()
    path.write_text(json.dumps({"chip": {"measured_at": yesterday, "peaks": {"memory_gb_s": 10}}}))
    assert StoredPeaks(store, {}).are_due("chip")
    StoredPeaks(store, {}).add("chip", Peaks(memory_gb_s=7))
    assert read_peaks(store)["chip"].peaks.memory_gb_s == 10
    path.write_text("{")
    assert StoredPeaks(store, {}).are_due("chip")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ascend91OB: {memory_gb_s: 5}", "job.yaml:2: .* name a SoC or a chip"),
        ("cpu: {memory_gb_s: 0}", "job.yaml:2: peaks.cpu.memory_gb_s: .* greater than 0"),
        ("cpu: {bandwidth: 5}", "job.yaml:2: peaks.cpu.bandwidth: no such setting"),
        ("cpu: {tflops: {half: 5}}", "job.yaml:2: .*float16"),
    ],
)
def test_a_bad_override_is_refused(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(f"peaks:\n  {text}")
    with pytest.raises(FarmError, match=message):
        assemble([tmp_path / "job.yaml"], {})
