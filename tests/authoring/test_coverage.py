from tests.support.command import invoke
from tests.support.stores import add_run, records, result


def softmax(name, dtype, **columns):
    return result(name, op="SoftmaxOperation", dtype=dtype, **columns)


def test_what_is_covered_on_each_soc_and_the_gaps(store):
    first = [
        softmax("half", "float16"),
        softmax("wrong", "float16", status="failed", latency_us=5.0),
        softmax("refused", "bfloat16", expected_error="I:ERROR_INVALID_PARAM"),
        softmax("absent", "bfloat16", status="unsupported"),
        softmax("illegal", "int8", expected_error="I:ERROR_INVALID_TENSOR_DTYPE"),
        result("own", op="torch.add", judged_by="itself"),
    ]
    add_run(store, first)
    add_run(store, [softmax("wide", "float32", soc="Ascend950", source_file="950.csv")])
    on_cpu = {"soc": "cpu", "target_soc": "Ascend910B", "source_file": "cpu.csv"}
    add_run(store, [softmax("wide", "float32", **on_cpu)])
    listed = {line["op"]: line for line in records(store, "operators")}
    assert listed["SoftmaxOperation"]["covered"] == {
        "Ascend910B": ["float16"],
        "Ascend950": ["float32"],
        "cpu for Ascend910B": ["float32"],
    }
    assert listed["SoftmaxOperation"]["gaps"]["Ascend910B"] == ["bfloat16", "float32"]
    assert listed["RopeOperation"]["covered"]["Ascend910B"] == []
    assert listed["torch.add"]["gaps"] == {"Ascend910B": ["float16"]}

    counts = [
        tuple(line.values())[3:]
        for line in records(store, "operators", "--by-dtype")
        if (line["op"], line["soc"]) == ("SoftmaxOperation", "Ascend910B")
    ]
    assert counts == [
        ("bfloat16", 0, 0, 0, "negative, unsupported"),
        ("float16", 2, 1, 1, None),
        ("float32", 0, 0, 0, "no case"),
    ]
    gaps = records(store, "operators", "--gaps")
    assert {line["gap"] for line in gaps} == {"no case", "negative, unsupported", "self-checked"}
    assert "bfloat16 float32" in invoke("operators", "--results", store.root).stdout


def test_no_results_are_not_taken_for_no_gaps(store):
    records(store, "operators", "--gaps", status=2)
    add_run(store, [result()])
    records(store, "operators", "--track", "nightli", status=2)
