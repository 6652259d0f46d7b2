import json

import pytest
import torch

import farm
from farm.debugging.rows import row_of
from farm.formats.loading import load
from farm.settings import Settings
from farm.socs import DEFAULT_SOC
from tests.support import atk
from tests.support.atk import add, attr, case, scalar, tensor
from tests.support.ttk import run_case


def run(given, **settings):
    return run_case(atk.to_case(given), **settings)


def kernel(function, op="aclnnAdd"):
    farm.implementation(op, provider="atk-test")(function)
    return {"provider": "atk-test"}


@pytest.mark.parametrize(
    ("acc", "comparison"),
    [
        ("default", "mixed: "),
        ("single_bm", "stat_rel_err: MERE < 2^-10"),
        ({"single_bm": {"type": "high_precision"}}, "single_bm: |a-g| <= 2^-11*max(1,|g|), and"),
        (
            {"single_bm": {"type": "high_performance", "fp16_error": "2**-4"}},
            "single_bm: |a-g| <= 2^-4*",
        ),
        (
            {"mixed_tolerance_bm": {"fp16_rtol": 0.25, "fp32_rtol": 0.5}},
            "mixed: |a-g| <= 2^-9 + 2^-2*",
        ),
        ("md5", "binary: equal bits"),
        ("equal", "close: equal values"),
        ("double_benchmark", "cross_check: MARE, MERE, RMSE <= 10, 2, 2"),
    ],
)
def test_each_standard_passes_a_right_kernel_and_fails_a_wrong_one(acc, comparison):
    given = add(dtype="fp16", acc=acc)
    outcome = run(given, **kernel(lambda xs, p: [torch.add(*xs, alpha=p["alpha"])]))
    assert outcome.status == "passed", outcome.reason
    assert outcome.accuracy.comparison.startswith(comparison)
    assert outcome.details["atk_standard"].startswith(acc if isinstance(acc, str) else min(acc))
    assert outcome.reference.endswith("promoted") == (acc not in ("md5", "equal"))
    assert run(given, **kernel(lambda xs, _: [xs[0] + xs[1]])).status == "failed"


def test_the_older_rule_fails_a_bias_within_the_tolerance():
    given = add(acc={"single_bm": {"type": "high_performance"}})
    outcome = run(given, **kernel(lambda xs, _: [xs[0] + 2 * xs[1] + 2**-11.5]))
    assert (outcome.status, "mean signed error" in outcome.reason) == ("failed", True)


def test_a_random_operator_is_judged_by_its_distribution():
    given = case("Rand", "torch.rand_like", tensor((2000,)), acc="random_bm")
    for power, status in ((1, "passed"), (2, "failed")):
        provider = kernel(lambda xs, _, p=power: [torch.rand_like(xs[0]).flip(0) ** p], "aclnnRand")
        assert run(given, **provider).status == status
    assert run(given | {"inputs": [tensor((4,))]}).status == "unsupported"


def test_a_reference_with_nan_does_not_excuse_the_kernel():
    given = case("Sqrt", "torch.sqrt", tensor())
    outcome = run(given, **kernel(lambda xs, _: [xs[0].abs().sqrt()], "torch.sqrt"))
    assert (outcome.status, "ATK would pass" in outcome.reason) == ("failed", True)


def test_inputs_that_zeros_would_pass_are_followed_by_others():
    given = case("Abs", "torch.abs", tensor(values=0))
    assert run(given, **kernel(lambda xs, _: [xs[0] * 0], "aclnnAbs")).status == "failed"


@pytest.mark.parametrize(
    "given",
    [
        case("Test", "torch.isposinf", tensor()),
        case("Test", "torch.eq", tensor(dtype="int8"), scalar("", "int8", -40)),
        case("Test", "torch.gt", tensor(dtype="fp16"), scalar("", "fp32", 7.5)),
    ],
)
def test_a_predicate_that_is_always_false_fails(given):
    assert run(given).status == "passed"
    provider = kernel(lambda xs, _: [torch.zeros_like(xs[0], dtype=torch.bool)], "aclnnTest")
    assert run(given, **provider).status == "failed"


def test_a_case_whose_output_cannot_fit_is_skipped():
    sizes = [attr("", "int", 1 << 20, "attrs") for _ in range(2)]
    outcome = run(case("Expand", "torch.broadcast_to", tensor((1,)), sizes))
    assert (outcome.status, "too large" in outcome.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("given", "status", "words"),
    [
        (case("Abs", "torch.abs", tensor(), attr("format", "non_param", "ND")), "passed", None),
        (case("Neg", "torch.neg", tensor(dtype="bool")), "unsupported", "the CPU cannot"),
        (case("Add", "torch.add", tensor((2,)), tensor((3,)), id=4), "invalid", "id 4: inputs"),
        (case("X", "os.system", attr("", "string", "true")), "unsupported", "--allow-package"),
        (case("X", "torch.load", attr("", "string", "x")), "unsupported", "not a tensor operator"),
        (add(api_type="mine"), "unsupported", "--atk-executors"),
    ],
)
def test_what_is_not_run(given, status, words):
    outcome = run(given)
    assert outcome.status == status
    assert words is None or words in outcome.reason


EDITING = """
class Api(BaseApi):
    def init_by_input_data(self, data):
        data.kwargs["index"] = (data.kwargs["index"] + 1) % 8
        data.kwargs["dim"] = 1
    def __call__(self, data, with_output=False):
        data.args = self.change_data_dtype(data.args, torch.float16, torch.float32)
        return eval(self.api_name)(*data.args, **data.kwargs)
"""
GATHER = case(
    "Gather",
    "torch.gather",
    tensor(dtype="fp16"),
    attr("dim", "int", 9),
    tensor(dtype="int64", values=(50, 99), name="index"),
)


def test_edited_inputs_reach_the_kernel(tmp_path):
    found = atk.with_executor(tmp_path, GATHER, EDITING)
    assert run_case(found, atk_executors=True).status == "passed"
    for shift, status in ((0, "passed"), (1, "failed")):
        provider = kernel(lambda xs, p, s=shift: [xs[0].gather(p["dim"], xs[1]) + s], "aclnnGather")
        outcome = run_case(found, atk_executors=True, **provider)
        assert (outcome.status, "executor_x.py" in outcome.reference) == (status, True)


def test_an_adapters_edits_reach_only_the_kernel(tmp_path):
    code = """
class Api(BaseApi):
    def __call__(self, data, with_output=False):
        return data.args[0].t().contiguous()
@register("adapter")
class Adapter(AclnnBaseApi):
    def init_by_input_data(self, data):
        data.args[0] = data.args[0].t().contiguous()
        return super().init_by_input_data(data)
"""
    found = atk.with_executor(tmp_path, case("T", "t", tensor(), aclnn_api_type="adapter"), code)
    provider = kernel(lambda xs, _: [xs[0].clone()], "aclnnT")
    assert run_case(found, atk_executors=True, **provider).status == "passed"


@pytest.mark.parametrize("name", ["open({marker!r}, 'w')", "torch.save", "exec", "print"])
def test_an_executor_never_sees_a_name_that_is_not_allowed(tmp_path, name):
    marker = tmp_path / "marker"
    found = atk.with_executor(tmp_path, GATHER | {"name": name.format(marker=str(marker))}, EDITING)
    assert run_case(found, atk_executors=True).status == "unsupported"
    assert not marker.exists()


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("import no_such_package", "unsupported", "no_such_package"),
        (
            "class Api(BaseApi):\n def __call__(self, d, with_output): import absent",
            "unsupported",
            "absent",
        ),
        (
            "class Api(BaseApi):\n def __call__(self, d, with_output): torch_npu.f()",
            "unsupported",
            "NPU",
        ),
        ("class Api(BaseApi):\n def __call__(self, d, with_output): pass", "error", "no tensor"),
        (
            "class Api(BaseApi):\n def __call__(self, d, with_output): torch.device('npu:0')",
            "unsupported",
            "NPU",
        ),
        ("raise SystemExit(0)", "error", "executor_x.py:7"),
        ("def (", "error", "SyntaxError"),
    ],
)
def test_a_broken_executor_says_what_is_wrong(tmp_path, code, status, words):
    outcome = run_case(atk.with_executor(tmp_path, GATHER, code), atk_executors=True)
    assert (outcome.status, words in outcome.reason) == (status, True), outcome.reason


def test_a_variant_is_a_file_that_finds_its_executor_from_another_folder(tmp_path):
    row = row_of(atk.with_executor(tmp_path / "op", GATHER, EDITING), DEFAULT_SOC)
    assert row.in_float32().dtype == "float32"
    assert json.loads(row.of_ones().text)["inputs"][2] == GATHER["inputs"][2]
    smaller = row.reshaped([(1, 8), (1, 2)])
    (tmp_path / "small.json").write_text(row_of(smaller, DEFAULT_SOC).as_file("small"))
    (found,) = load([tmp_path / "small.json"], Settings(atk_executors=True)).cases
    assert (found.name, found.case_id, found.shapes) == ("small", smaller.case_id, ((1, 8), (1, 2)))
    assert run_case(found, atk_executors=True).status == "passed"


def test_an_executor_changes_nothing_for_later_cases(tmp_path):
    code = """
torch.set_default_dtype(torch.float64)
class Api(BaseApi):
    def __call__(self, data, with_output=False):
        torch._C._set_deterministic_algorithms(True)
        return data.args[0] * 2
"""
    found = atk.with_executor(tmp_path, case("Twice", "twice", tensor()), code)
    assert run_case(found, atk_executors=True).status == "passed"
    assert torch.get_default_dtype() == torch.float32
    assert not torch.are_deterministic_algorithms_enabled()


def test_only_a_file_that_registers_the_class_is_run(tmp_path):
    atk.with_executor(tmp_path, GATHER, EDITING)
    (tmp_path / "executor_x.py").rename(tmp_path / "golden.py")
    (tmp_path / "executor_old.py").write_text("raise SystemExit  # register")
    (tmp_path / "deploy.py").write_text("raise SystemExit")
    given = GATHER | {"api_type": "mine"}
    path = atk.write_cases(tmp_path / "a.json", [given, given | {"farm_executor": "deploy.py"}])
    cases = load([path], Settings(atk_executors=True)).cases
    assert [run_case(c, atk_executors=True).status for c in cases] == ["passed", "unsupported"]
