"""The assumptions about torch_npu, aclnn and ATB's library, in the order in which they are tried.

A check returns what it saw. It raises if the assumption is wrong, and Unsupported if the
assumption does not arise on this chip.
"""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F

from farm.cases.model import Source
from farm.cases.specs import MemoryFormat
from farm.devices.base import Fault
from farm.devices.cpu import Cpu
from farm.devices.npu import Npu
from farm.errors import FarmError, Unsupported, describe
from farm.execution.context import Context
from farm.execution.peak_measurement import measure_peaks
from farm.formats.atb.row import parse_row
from farm.formats.atk.parsing import parse_case
from farm.formats.running import run_case
from farm.outcome import Outcome, Status
from farm.providers.native import Native
from farm.settings import Settings, TimingSettings
from farm.socs import Soc
from farm.tensors.dtypes import same_bits


@dataclass(frozen=True)
class Check:
    name: str
    assumption: str
    needs: str | None
    """The check without which this one cannot be tried."""
    run: Callable[[], str]


@cache
def _npu() -> Npu:
    return Npu()


def _insist(holds: object, seen: str) -> str:
    if not holds:
        raise FarmError(seen)
    return seen


def _open() -> str:
    return f"{_npu().chip} is an {_npu().soc}; {_listed(_npu().versions())}"


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _visibility() -> str:
    count = _npu().runtime.device_count()
    return _insist(count == 1, f"the process sees {count}")


def _same_soc() -> str:
    card = _npu().card
    if card is None:
        raise Unsupported("npu-smi does not answer")
    return _insist(card.soc == _npu().soc, f"npu-smi says {card.name}, torch_npu {_npu().chip}")


def _probe() -> str:
    _npu().probe()
    return "it is exact"


def _copies() -> str:
    dtypes = [torch.float16, torch.float32, torch.int8, torch.int32, torch.int64, torch.bool]
    dtypes += [torch.bfloat16] * Soc(_npu().soc).has.bfloat16
    for dtype in dtypes:
        tensor = torch.linspace(-99, 99, 1000).to(dtype)
        _insist(same_bits(tensor, _npu().fetch(_npu().put(tensor))), f"{dtype} came back changed")
    return f"{len(dtypes)} dtypes"


def _events() -> str:
    def pause() -> None:
        _npu().synchronize()
        time.sleep(0.05)

    start = time.perf_counter()
    device_ms = _npu().time_us(pause, 1) / 1000
    host_ms = (time.perf_counter() - start) * 1000
    seen = f"a pause of 50 ms took {device_ms:.3g} by events and {host_ms:.3g} by the host"
    return _insist(40 <= device_ms <= 1.2 * host_ms, seen)


def _profiler(method: str) -> str:
    """A trace that is whole has every marker, and the same kernels between each two."""
    x = _npu().put(torch.ones(1024, 1024, dtype=torch.float16))
    settings = Settings(timing=TimingSettings.model_validate({"method": method, "budget_s": 0.1}))
    context = Context(_npu(), settings)
    pending = context.time(partial(torch.add, x, x), None, None)
    [outcome] = context.kernel_timer.finish([Outcome(Status.PASSED, timing=pending)])
    if not (timing := outcome.timing):
        raise FarmError(outcome.reason or "it saw no kernel of an add")
    kernels = ", ".join(f"{each.name} on {each.core}" for each in timing.kernels)
    seen = f"{kernels}: {timing.latency_us:.3g} us, and {pending.latency_us:.3g} by events"
    _insist(pending.latency_us / 1000 < timing.latency_us < 2 * pending.latency_us, seen)
    if method == "profiler":
        return seen
    shares = ", ".join(f"{pipe} {share:.2f}" for pipe, share in timing.pipes.items() if share)
    return _insist(shares and max(timing.pipes.values()) <= 1.05, shares or "no pipe was busy")


def _memory() -> str:
    size = 16 << 20
    peak = _npu().peak_memory(lambda: torch.empty(size, dtype=torch.int8, device=_npu().name))
    free = _npu().free_memory()
    seen = f"16 MiB counted as {peak / 2**20:.3g}; {free >> 20} MiB are free"
    return _insist(size <= peak <= 2 * size and free > size, seen)


def _formats() -> str:
    _npu().runtime.config.allow_internal_format = True
    tensor = torch.arange(32 * 48, dtype=torch.float16).view(32, 48)
    back = _npu().fetch(_npu().put(tensor, MemoryFormat.FRACTAL_NZ))
    _insist(same_bits(tensor, back), "its values came back in another order")
    view = _npu().put(tensor, MemoryFormat.FRACTAL_NZ).reshape(1, 3, 32, 16)
    _insist(same_bits(tensor, _npu().fetch(view).view(32, 48)), "reshaping it changed its values")
    return "the format and the values hold"


def _tags() -> str:
    tensor = torch.ones(2, 2, 2, 2, 2)
    plain, declared = (_npu().format_of(_npu().put(tensor, f)) for f in (None, MemoryFormat.ND))
    return f"it arrives as {plain.name}, and becomes {declared.name}"


def _exact_gelu() -> str:
    x = torch.linspace(-3, 3, 1024)
    error = _npu().fetch(F.gelu(_npu().put(x))) - F.gelu(x)
    exact = bool(error.abs().max() < 1e-4)  # The two forms are 5e-4 apart.
    seen = f"plain gelu is the {'exact' if exact else 'tanh'} form"
    return _insist(exact or not Soc(_npu().soc).has.exact_gelu, seen)


def _fallback() -> str:
    x = _npu().put(torch.ones(4))
    try:
        with _npu().no_fallback():
            torch.special.airy_ai(x)
            _npu().synchronize()
    except Unsupported as error:
        return str(error)
    raise FarmError("special_airy_ai, which has no NPU kernel that we know of, ran without a sign")


def _hccl() -> str:
    return _insist("hccl" in dist.Backend.backend_list, ", ".join(dist.Backend.backend_list))


def _exhaustion() -> str:
    total = _npu().runtime.get_device_properties(0).total_memory
    try:
        torch.empty(2 * total, dtype=torch.int8, device=_npu().name)
    except RuntimeError as error:
        return _insist(_npu().classify(error) is Fault.OUT_OF_MEMORY, describe(error)[:200])
    raise FarmError("twice the card's memory was granted")


def _library() -> str:
    if "ATB_HOME_PATH" not in os.environ:
        raise Unsupported("ATB_HOME_PATH is not set; only the provider atb needs it")
    return _listed(Native(_npu()).versions())


def _meeting_variables() -> str:
    """A library that reads a variable holds its name. Without these, gangs on one host collide."""
    unread = set(Native(_npu()).meeting_variables)
    for library in Path(os.environ["ATB_HOME_PATH"], "lib").glob("*.so"):
        contents = library.read_bytes()
        unread = {name for name in unread if name.encode() not in contents}
    if unread:
        raise FarmError(f"no library of ATB reads {', '.join(sorted(unread))}")
    return "its libraries name both variables"


def _row(provider: str, op: str, params: object, inputs: str, **cells: str) -> str:
    """Runs a row whose inputs are written as in `float16 16,64;int32 16`."""
    dtypes, shapes = zip(*map(str.split, inputs.split(";")), strict=True)
    defaults = {
        "OpName": f"{op}Operation",
        "OpParam": json.dumps(params),
        "InNum": str(len(shapes)),
        "InDType": ";".join(dtypes),
        "InFormat": ";".join(["nd"] * len(shapes)),
        "InShape": ";".join(shapes),
        "DataGenRange": ";".join(["-1,1"] * len(shapes)),
        "OutNum": "reserved",
    }
    case = parse_row(defaults | cells, Source("doctor", "doctor"), 1, Path)
    soc, brief = Soc(_npu().soc), TimingSettings(budget_s=0.1)
    on_cpu = run_case(case, Context(Cpu(), Settings(timing=brief), soc))
    if on_cpu.status is not Status.PASSED:
        raise Unsupported(f"not on an {soc}: {on_cpu.reason}")
    outcome = run_case(case, Context(_npu(), Settings(provider=provider, timing=brief), soc))
    _insist(outcome.status is Status.PASSED, f"{outcome.status}: {outcome.reason}")
    if timing := outcome.timing:
        seen = f"{timing.latency_us:.4g} us by events, {timing.host_total_us} on the host"
        return _insist(timing.latency_us > 0 and timing.host_total_us, seen)
    accuracy = outcome.accuracy
    return f"error ratio {accuracy.error_ratio:.2g}" if accuracy else str(outcome.actual_error)


def _aclnn() -> str:
    if "ASCEND_HOME_PATH" not in os.environ:
        raise Unsupported("ASCEND_HOME_PATH is not set; only the provider aclnn needs it")
    tensor = {"type": "tensor", "dtype": "fp32", "shape": [16, 64], "range_values": [-1, 1]}
    alpha = {"name": "alpha", "type": "scalar", "dtype": "fp32", "range_values": 2}
    given = {"id": 0, "name": "torch.add", "aclnn_name": "Add", "standard": {"acc": "default"}}
    case = parse_case(given | {"inputs": [tensor, tensor, alpha]}, Source("doctor", "doctor"), 1)
    outcome = run_case(case, Context(_npu(), Settings(provider="aclnn"), Soc(_npu().soc)))
    _insist(outcome.status is Status.PASSED, f"{outcome.status}: {outcome.reason}")
    return f"aclnnAdd is right, from {outcome.details['library']}"


def _fused(name: str, op: str, params: object, inputs: str) -> Check:
    run = partial(_row, "torch-npu", op, params, inputs)
    return Check(name, f"It computes ATB's {op}", "probe", run)


def _atb(name: str, assumption: str, op: str, params: object, inputs: str, **cells: str) -> Check:
    needs = "atb-load" if name == "atb-stages" else "atb-stages"
    return Check(name, assumption, needs, partial(_row, "atb", op, params, inputs, **cells))


_X, _GAMMA = "float16 16,64", "float16 64"
_ADD = ("Elewise", {"elewiseType": 8}, f"{_X};{_X}")
_ROPE = f"float16 16,128;{_X};{_X};{_X};int32 1"
_CACHE = "float16 8,128,2,64"

CHECKS = (
    Check("open", "torch_npu loads, opens the card and names a known chip", None, _open),
    Check("visibility", f"{Npu.visibility_variable} leaves one device", "open", _visibility),
    Check("soc", "npu-smi and torch_npu agree on the SoC", "open", _same_soc),
    Check("probe", "A known-good product comes out right", "open", _probe),
    Check("copies", "Tensors reach the card and return bit for bit", "probe", _copies),
    Check("events", "Events give milliseconds", "probe", _events),
    Check("profiler", "The profiler gives kernel times", "events", partial(_profiler, "profiler")),
    Check(
        "pipes", "It gives the pipes' shares, from 0 to 1", "profiler", partial(_profiler, "pipes")
    ),
    Check(
        "peaks", "The chip's peaks can be measured", "events", lambda: str(measure_peaks(_npu()))
    ),
    Check("memory", "Free and peak memory can be read", "probe", _memory),
    Check("formats", "A tensor can be stored as fractal_nz", "probe", _formats),
    Check("tags", "A tensor of rank 5 can be tagged as nd", "probe", _tags),
    Check("gelu", "Plain gelu is exact where the farm relies on it", "probe", _exact_gelu),
    Check("fallback", "A fall-back to the CPU is noticed", "probe", _fallback),
    Check("hccl", "torch.distributed has the hccl backend", "open", _hccl),
    Check("eager", "Eager PyTorch passes an add", "probe", partial(_row, "torch", *_ADD)),
    _fused("npu_swiglu", "Activation", {"activationType": 6}, _X),
    _fused("npu_fast_gelu", "Activation", {"activationType": 3}, _X),
    _fused("npu_gelu", "Activation", {"activationType": 2}, _X),
    _fused("npu_rms_norm", "RmsNorm", {"layerType": 1}, f"{_X};{_GAMMA}"),
    _fused("npu_add_rms_norm", "RmsNorm", {"layerType": 2}, f"{_X};{_X};{_GAMMA}"),
    _fused("npu_rotary_mul-halves", "Rope", {"rotaryCoeff": 2}, _ROPE),
    _fused("npu_rotary_mul-quarters", "Rope", {"rotaryCoeff": 4}, _ROPE),
    _fused("npu_rotary_mul-pairs", "Rope", {"rotaryCoeff": 64}, _ROPE),
    _fused("npu_dynamic_quant", "Elewise", {"elewiseType": 19}, _X),
    Check("aclnn", "An add goes through both phases of aclnn", "probe", _aclnn),
    Check("atb-load", "ATB's test library loads", "probe", _library),
    Check("atb-gangs", "Gangs on one host can be kept apart", "atb-load", _meeting_variables),
    _atb("atb-stages", "An add goes through the stages C, I, S and E", *_ADD),
    _atb(
        "atb-create",
        "A bad parameter gives its status",
        *("Softmax", {"axes": "last"}, _X),
        ExpectedError="C:ERROR_INVALID_PARAM",
    ),
    _atb(
        "atb-infer",
        "A bad input gives its status",
        *("Elewise", {"elewiseType": 8}, f"{_X};int8 16,64"),
        ExpectedError="I:ERROR_INVALID_TENSOR_INI_MATCH",
    ),
    _atb(
        "atb-rank-5",
        "Inputs and outputs of rank 5 are taken as nd",
        *("Elewise", {"elewiseType": 8}, "float16 2,2,2,2,16;float16 2,2,2,2,16"),
    ),
    _atb(
        "atb-aliasing",
        "An output can be an input",
        *("IndexAdd", {"indexType": 1}, f"{_X};int32 4;float16 4,64;float16 1"),
    ),
    _atb(
        "atb-nz",
        "A weight in NZ order is laid out as Linear reads it",
        *("Linear", {"hasBias": False}, f"{_X};float16 1,4,32,16"),
        InFormat="nd;fractal_nz",
    ),
    _atb(
        "atb-host-data",
        "Lengths reach the library on the host",
        "PagedAttention",
        {"headNum": 2, "kvHeadNum": 2, "qkScale": 0.125},
        f"float16 2,2,64;{_CACHE};{_CACHE};int32 2,2;int32 2",
    ),
    _atb("atb-timing", "execute_out computes, and can be timed", *_ADD, TestType="Performance"),
    Check("exhaustion", "Running out of memory is recognised", "probe", _exhaustion),
)
