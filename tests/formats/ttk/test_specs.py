from textwrap import dedent

import pytest
import torch

from farm.formats.running import open_context
from farm.settings import Settings
from farm.socs import DEFAULT_SOC
from tests.support.ttk import e2e, run_row, tensors_of

ADD = e2e("torch.add", attributes="{'alpha': 2, 'hint': 5}", testcase_name="mine")


@pytest.fixture
def spec(tmp_path):
    def load(members, header="__spec__ = {'torch.add': 'Spec'}\nclass Spec:"):
        path = tmp_path / f"spec{len(list(tmp_path.iterdir()))}.py"
        body = "".join(f"\n    {line}" for line in dedent(members).splitlines())
        path.write_text(f"import torch\n{header}{body}\n")
        return {"plugins": open_context("cpu", Settings(), DEFAULT_SOC, [path]).plugins}

    return load


@pytest.mark.parametrize(
    "golden",
    [
        "golden = 'torch.Tensor.add'",
        "def golden(x, y, *, alpha=1, **kwargs): return [x + alpha * y]",
        "def golden(input, other, alpha): return (input + alpha * other).double()",
        "def golden(*xs, **kw): return [(xs[0] + kw['alpha'] * xs[1]).numpy() * kw['hint'] / 5]",
        "def golden(x, y, **kw): return [x + y + y] * (kw['testcase_name'] == 'mine')",
        """
        class golden:
            def __init__(self, alpha): self.alpha = alpha
            def __call__(self, other, input): return [input + self.alpha * other]
        """,
    ],
)
def test_a_golden_may_be_a_name_a_function_or_a_class(spec, golden):
    outcome = run_row(ADD, **spec(golden))
    assert (outcome.status, outcome.details) == ("passed", {}), outcome.reason
    assert ", spec " in outcome.reference


def test_a_golden_may_name_another_package(spec):
    assert run_row(e2e("torch.add"), **spec("golden = 'numpy.add'")).status == "passed"


def test_the_golden_decides_unless_the_row_names_its_own(spec):
    wrong = spec("def golden(x, y, **kwargs): return [x - y]", "class TorchAddTestSpec:")
    assert run_row(ADD, **wrong).status == "failed"
    assert run_row(ADD | {"golden_api": "torch.add"}, **wrong).status == "passed"
    assert run_row(e2e("torch.mul"), **wrong).status == "passed"


@pytest.mark.parametrize(
    "members",
    [
        "def golden(x, y): raise KeyError('oops')",
        "def golden(x, y): pass",
        "def golden(x, y): return [None]",
        "def golden(x, y, z, w): return [x]",
        "tolerance = {'float32': {'standard': 'nearly'}}",
        "tolerance = {'float32': 3}",
    ],
)
def test_a_broken_spec_is_an_error_and_no_verdict(spec, members):
    assert run_row(ADD, **spec(members)).status == "error"


def test_tolerance_chooses_the_method_by_dtype_unless_the_job_does(spec):
    loose = spec("""
        def golden(x, y, **kwargs): return [x + y + 0.005]
        tolerance = {'fp32': {'standard': 'mix_tolerance', 'atol': 0.006}}
    """)
    row = e2e("torch.add")
    assert run_row(row, **loose).status == "passed"
    assert run_row(row, compare="stat_rel_err", **loose).status == "failed"
    assert run_row(e2e("torch.add", dtypes="float64"), **loose).status == "failed"


def test_only_a_specs_quant_loosens_integers(spec):
    golden = "def golden(x, y): return [x + y + 1]\n"
    row = e2e("torch.add", dtypes="int8")
    assert run_row(row, **spec(golden)).status == "failed"
    quant = spec(golden + "tolerance = {'int8': {'standard': 'quant'}}")
    assert run_row(row, **quant).status == "passed"
    assert run_row(row, compare="binary", **quant).status == "failed"


def test_customize_inputs_edits_in_place_and_repeats_its_draws(spec):
    custom = spec(
        """
        def customize_inputs(x, y, **kwargs):
            x[:] = kwargs['hint']
            y.copy_(torch.rand(y.shape) + numpy.random.rand())
    """,
        "import numpy\nclass TorchAddTestSpec:",
    )
    (outcome, first), (_, second) = tensors_of(ADD, **custom), tensors_of(ADD, **custom)
    assert outcome.status == "passed"
    assert torch.equal(first["output"][0], 5 + 2 * first["input"][1])
    assert torch.equal(first["input"][1], second["input"][1])


def test_hooks_that_the_farm_does_not_call_are_named(spec):
    outcome = run_row(ADD, **spec("def compare(*tensors): return {'pass': False}"))
    assert (outcome.status, "compare" in outcome.reason) == ("unsupported", True)


def plugins_of(tmp_path, **texts):
    paths = []
    for name, text in texts.items():
        (tmp_path / name).mkdir(exist_ok=True)
        paths.append(tmp_path / name / "golden.py")
        paths[-1].write_text(dedent(text))
    return {"plugins": open_context("cpu", Settings(), DEFAULT_SOC, paths).plugins}


def test_the_golden_and_input_tables_are_honoured(tmp_path):
    text = """
        import ml_dtypes
        __golden__ = {"kernel": {"torch.abs": "missing"}, "e2e": {"torch.abs": "golden"}}
        __input__ = {"e2e": {"torch.abs": "inputs"}}
        def golden(x, **kwargs): return (x.float().numpy() * SIGN).astype(ml_dtypes.bfloat16)
        def inputs(x, **kwargs): return [-x.abs() - 1]
    """
    row = e2e("torch.abs", "((4,8),)", "('bfloat16',)")
    outcome, tensors = tensors_of(row, **plugins_of(tmp_path, right=text.replace("SIGN", "-1")))
    assert outcome.status == "passed"
    assert tensors["input"][0].max() <= -1
    assert tensors["golden"][0].dtype == torch.bfloat16
    assert run_row(row, **plugins_of(tmp_path, wrong=text.replace("SIGN", "1"))).status == "failed"


def test_a_plugin_that_cannot_load_costs_only_its_own_rows(tmp_path):
    plugins = plugins_of(
        tmp_path,
        helper="import ttk.utilities",
        lacking="import no_such_package\n__golden__ = {'e2e': {'torch.add': 'golden'}}",
        late="__golden__ = {'e2e': {'torch.div': 'g'}}\ndef g(*a, **k): import no_such_package",
        broken="__spec__ = {'torch.sub': 'Spec'}\n1 / 0",
    )
    for api in ("torch.add", "torch.div"):
        outcome = run_row(e2e(api), **plugins)
        assert (outcome.status, "no_such_package" in outcome.reason) == ("unsupported", True)
    outcome = run_row(e2e("torch.sub"), **plugins)
    assert (outcome.status, "golden.py:2" in outcome.reason) == ("error", True)
    assert run_row(e2e("torch.mul"), **plugins).status == "passed"


def test_each_plugin_imports_its_own_sibling(tmp_path):
    texts = {}
    for name in ("add", "mul"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sibling_maths.py").write_text(f"from torch import {name} as maths")
        texts[name] = f"""
            from sibling_maths import maths
            __golden__ = {{"e2e": {{"torch.{name}": "golden"}}}}
            def golden(x, y, **kwargs): return maths(x, y)
        """
    plugins = plugins_of(tmp_path, **texts)
    assert [run_row(e2e(f"torch.{name}"), **plugins).status for name in texts] == ["passed"] * 2
