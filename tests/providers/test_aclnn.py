"""The aclnn provider, across a real C boundary."""

import hashlib
import shutil

import pytest
import torch

from farm.errors import FarmError, Unsupported
from farm.formats.loading import load
from farm.providers.aclnn import headers, values
from farm.providers.aclnn.binding import bind
from farm.providers.described import Argument, DescribedCall, InputTensor, OutputTensor
from farm.settings import Settings
from tests.support import aclnn, atk, ttk
from tests.support.atk import attr, scalar, tensor

ADD = atk.to_case(atk.add())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return aclnn.install(tmp_path_factory.mktemp("cann"))


def run(home, case, **options):
    return aclnn.run_aclnn(home, case, **options).outcome


def plugin(tmp_path, text):
    (tmp_path / "plugin.py").write_text(text)
    return [tmp_path / "plugin.py"]


def test_a_pass_names_the_library_and_its_hash(home):
    outcome, library = run(home, ADD), home / "lib64" / "libopapi_math.so"
    assert outcome.status == "passed", outcome.reason
    assert outcome.details["library"] == str(library)
    assert outcome.details["library_sha256"] == hashlib.sha256(library.read_bytes()).hexdigest()


def test_each_timed_launch_gets_an_executor_of_its_own(home, tmp_path):
    (case,) = load([atk.write_cases(tmp_path / "a.json", [atk.add()])], Settings(perf=True)).cases
    outcome, launches = aclnn.run_aclnn(home, case, timing={"budget_s": 0.01})
    assert (outcome.status, outcome.timing.latency_us > 0, launches > 5) == ("passed", True, True)
    assert outcome.timing.peak_memory_bytes >= 4 * 32


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("ignores alpha", "failed", "elements are bad"),
        ("unwritten tail", "failed", "NaN"),
        ("expects a zero workspace", "failed", "NaN"),
        ("overrun", "failed", "past the end of output 0"),
        ("writes its input", "failed", "wrote to input 1"),
        ("plan 161002", "failed", "forced to fail"),
        ("plan 561002", "failed", "tiling"),
        ("plan 561003", "unsupported", "no kernel"),
        ("plan 561103", "error", "561103"),
        ("launch 361001", "error", "361001"),
        ("launch 207001", "oom", "207001"),
        ("launch 507035", "crashed", "507035"),
    ],
)
def test_a_wrong_kernel_fails_and_each_status_has_its_outcome(home, fault, status, words):
    outcome = run(home, ADD, fault=fault)
    assert (outcome.status, words in outcome.reason) == (status, True), outcome.reason
    assert outcome.poisoned == (status in ("oom", "crashed"))
    assert "library" in outcome.details


def test_the_double_declares_all_seventeen_types():
    prototypes = headers.parse((aclnn.SOURCES / "operators.h").read_text()).values()
    types = {each.type for prototype in prototypes for each in prototype.parameters}
    assert len(types) == 17
    assert all(map(values.is_known, types))


@pytest.mark.parametrize(
    ("bias", "layout", "code"),
    [([tensor((2, 3, 4))], [], 47), ([tensor(values="null")], ["ND"], 2), ([], [], 47)],
)
def test_every_plain_type_arrives_whole_around_an_output_that_is_not_last(
    home, tmp_path, bias, layout, code
):
    def listed(name, dtype, *items):
        return [attr(name, dtype, item, "attrs") for item in items]

    given = atk.case(
        "EveryType",
        "label",
        tensor((2, 3, 4)),
        *bias,
        attr("a", "int", 3 << 40),
        listed("b", "int", 1, 2),
        attr("c", "attr_bool", 1),
        attr("d", "float", 1 + 2**-40),
        attr("e", "string", "four"),
        attr("f", "double", 0.5),
        attr("g", "int", -7),
        attr("h", "int", 6),
        attr("i", "torch_dtype", ["bfloat16"]),
        listed("j", "bool", True, False, True),
        attr("k", "int", 9 << 60),
        listed("l", "float", 0.25, 1),
        attr("m", "int8_t", 2),
        *(attr("format", "non_param", name) for name in layout),
    )
    shift = 3 + 3 + 1 + 1 + 4 + 0.5 - 7 + 6 + 27 + 2 + 9 + 1.25 + 2 + code
    text = f"import farm\nfarm.reference('aclnnEveryType')(lambda xs, _: [sum(xs) + {shift}])"
    outcome = run(home, atk.to_case(given), plugins=plugin(tmp_path, text))
    assert outcome.status == "passed", outcome.reason


def test_lists_in_place_calls_and_sizes_that_depend_on_the_data(home):
    lists = [
        [tensor(shape, type="tensors") for shape in ((3,), (2, 5))],
        [attr("", "fp32", value, "scalars") for value in (2, [1, 3])],
    ]
    select = atk.case("MaskedSelect", "torch.masked_select", tensor(), tensor(dtype="bool"))
    for given in (
        atk.case("ForeachMulScalarList", "torch._foreach_mul", *lists),
        atk.case("InplaceMuls", "torch.mul", tensor(), scalar("other", "fp32", 3)),
        atk.add(shape=(0, 3)),
        atk.add(shape=()),
        select,
    ):
        outcome = run(home, atk.to_case(given))
        assert outcome.status == "passed", (given, outcome.reason)
    assert run(home, atk.to_case(select), fault="short count").status == "failed"


def test_the_device_side_of_an_executor_edits_the_call_and_a_widened_result_is_narrowed(
    home, tmp_path
):
    code = """
class Api(BaseApi):
    def init_by_input_data(self, data):
        if self.device == "pyaclnn":
            del data.kwargs["only_for_torch"]
    def __call__(self, data, with_output=False):
        return data.args[0].float() + 2 * data.args[1]
"""
    operand = tensor(dtype="int32")
    inputs = (operand, operand, attr("only_for_torch", "bool", True), scalar("alpha", "int32", 2))
    case = atk.with_executor(tmp_path, atk.case("Add", "a label", *inputs), code)
    assert run(home, case, atk_executors=True).status == "passed"
    assert run(home, case, atk_executors=True, fault="ignores alpha").status == "failed"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (atk.case("Add", "torch.add", tensor(), tensor()), "do not fit aclnnAdd(aclTensor* self"),
        (atk.case("Add", "torch.add", tensor(), scalar("other", "fp32", 1)), "do not fit"),
        (atk.case("Add", "torch.addcmul", tensor(), tensor(), tensor()), "do not fit"),
        (atk.case("Abs", "torch.abs", tensor()), "no library of this CANN exports aclnnAbs"),
    ],
)
def test_a_case_that_does_not_fit_is_never_called(home, given, words):
    outcome, launches = aclnn.run_aclnn(home, atk.to_case(given))
    assert (outcome.status, words in outcome.reason, launches) == ("unsupported", True, 0)


def package(home, folder):
    shutil.copytree(home / "include", folder / "op_api" / "include")
    (folder / "op_api" / "lib").mkdir()
    return folder / "op_api" / "lib" / "libcust_opapi.so"


def test_custom_packages_come_before_vendors_and_those_before_cann(home, tmp_path):
    folders = [tmp_path / "custom", tmp_path / "vendors" / "first", tmp_path / "vendors" / "last"]
    libraries = [package(home, folder) for folder in folders]
    for library in libraries:
        shutil.copy(home / "lib64" / "libopapi_math.so", library)
    (tmp_path / "vendors" / "config.ini").write_text("load_priority=first,last\n")
    env = {"ASCEND_OPP_PATH": str(tmp_path)}
    assert run(home, ADD, env=env).details["library"] == str(libraries[1])
    outcome = run(home, ADD, env=env | {"ASCEND_CUSTOM_OPP_PATH": f"{folders[0]}:"})
    assert (outcome.status, outcome.details["library"]) == ("passed", str(libraries[0]))


@pytest.mark.parametrize("state", ["missing", "corrupt", "corrupt, without headers", "only linked"])
def test_a_custom_operator_that_would_fall_back_is_no_pass(home, tmp_path, state):
    library, built_in = package(home, tmp_path), home / "lib64" / "libopapi_math.so"
    if state.startswith("corrupt"):
        library.write_bytes(b"junk" + built_in.read_bytes())
    if state.endswith("headers"):
        shutil.rmtree(tmp_path / "op_api" / "include")
    if state == "only linked":
        aclnn.compile_library(library, built_in)
    outcome, launches = aclnn.run_aclnn(home, ADD, env={"ASCEND_CUSTOM_OPP_PATH": str(tmp_path)})
    assert (outcome.status, "fall back" in outcome.reason, launches) == ("error", True, 0)


def test_a_custom_path_without_an_installation_is_refused(home, tmp_path):
    with pytest.raises(FarmError, match="nothing is installed"):
        run(home, ADD, env={"ASCEND_CUSTOM_OPP_PATH": str(tmp_path / "absent")})


def test_ttk_rows_run_without_ttk_with_views_and_their_own_goldens(home, tmp_path):
    text = (
        "__golden__ = {'aclnn': {'aclnnAdd': 'add', 'aclnnInplaceMuls': 'muls'}}\n"
        "def add(selfT, other, alpha, out, **kwargs): return selfT + alpha * other\n"
        "def muls(selfRef, other, **kwargs): return selfRef * other\n"
    )
    views = {
        "tensor_storage_shapes": "((80,),(4,8),(70,))",
        "tensor_view_strides": "((1,9),(8,1),(16,2))",
        "tensor_view_offsets": "(5,0,3)",
        "scalar_dtypes": "('float32',)",
    }
    rows = [
        ttk.e2e("aclnnAdd", "((4,8),(4,8),(4,8))", attributes="{'alpha': 3}", **views),
        ttk.e2e("aclnnInplaceMuls", "((4,8),)", scalar_dtypes="('float32',)"),
        ttk.e2e("aclnnAdd", "((4,8),(4,8))"),
        ttk.e2e("aclnnMaskedSelect", "((4,),(4,),(4,))", "('float32','bool','float32')"),
    ]
    cases = load([ttk.write_rows(tmp_path / "t.csv", rows)], Settings(provider="aclnn")).cases
    plugins = plugin(tmp_path, text)
    outcomes = [run(home, case, plugins=plugins) for case in cases]
    assert [each.status for each in outcomes] == ["passed"] * 2 + ["unsupported"] * 2, outcomes
    assert "do not fit" in outcomes[2].reason
    assert "no reference" in outcomes[3].reason
    assert cases[0].provider is None
    for fault in ("ignores alpha", "writes its input", "unwritten tail"):
        assert run(home, cases[0], plugins=plugins, fault=fault).status == "failed"


def bound(declared, arguments, results=1):
    text = f"aclnnStatus aclnnXGetWorkspaceSize({declared}, uint64_t* a, aclOpExecutor** b);"
    call = DescribedCall(
        [Argument("", each) for each in arguments], [OutputTensor((2,), torch.float32)] * results
    )
    return [
        each.parameter.name for each in bind(headers.parse(text)["aclnnX"], call) if each.is_result
    ]


def test_results_go_to_the_parameters_that_are_outputs():
    x = InputTensor(0, (2,))
    assert bound("aclTensor* y, aclTensor* dy, aclTensor* z", [x, x]) == ["z"]
    assert bound("aclTensor* var, aclTensor* delta", [x, x]) == ["var"]
    assert bound("aclTensor* x, aclTensor* meanRef, aclTensor* out", [x, x], 2) == [
        "meanRef",
        "out",
    ]
    assert bound("aclTensor* out, aclTensor* x, int8_t mode", [x, 1]) == ["out"]
    for value in (128, 0.5, "1", None):
        with pytest.raises(Unsupported, match="do not fit"):
            bound("aclTensor* out, aclTensor* x, int8_t mode", [x, value])
    with pytest.raises(Unsupported, match="cannot pass"):
        bound("aclTensor* out, struct Odd* odd", [None])
