"""The inputs that ATB's library reads on the host, and that it must be sent a second time."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

_Slots = dict[str, int]
"""Maps each key to the input whose values it takes."""

_FIXED: dict[str, _Slots] = {
    "AllGatherVOperation": {"sendCount": 1, "recvCounts": 2, "rdispls": 3},
    "AllToAllVV2Operation": {"sendCounts": 1, "sdispls": 2, "recvCounts": 3, "rdispls": 4},
    "ReduceScatterVOperation": {"sendCounts": 1, "sdispls": 2, "recvCount": 3},
    "LayerNormWithStrideOperation": {"strides": 3, "offset": 4},
    "RmsNormWithStrideOperation": {"strides": 2, "offset": 3},
}
_OTHERS = (
    *("SelfAttentionOperation", "PagedAttentionOperation", "MultiLatentAttentionOperation"),
    *("RelayAttentionOperation", "RingMLAOperation", "ReshapeAndCacheWithStrideOperation"),
)
"""Their slots depend on the parameters. Only an ATB checkout knows those of the last three."""
_SCALARS = ("sendCount", "recvCount")
_PACKED, _PREFIX = 3, 4
"""SelfAttention's `calcType`."""
_BUILT_IN_MASK = 9


def has_host_data(op: str) -> bool:
    """Says whether stage S reads the values of some inputs, and not only their shapes."""
    return op in _FIXED or op in _OTHERS


def host_data(op: str, params: Mapping[str, Any], inputs: Sequence[Tensor]) -> dict[str, Any]:
    """Returns the argument of `set_varaintpack_param`, empty for most operators."""
    data: dict[str, Any] = {}
    if op == "SelfAttentionOperation":
        slots = _self_attention(params, len(inputs))
        data = _repeated(params, "maskType", "scaleType", "quantType")
        data |= {"CalcType": _PREFIX} if params.get("calcType") == _PREFIX else {}
    elif op == "PagedAttentionOperation":
        slots, data = _paged_attention(params), _repeated(params, "maskType", "mlaVHeadSize")
    elif op == "MultiLatentAttentionOperation":
        slots, data = _latent_attention(params), _repeated(params, "maskType")
        data |= {"cacheType": 1} if params.get("cacheMode") == 2 else {}
    else:
        slots = _FIXED.get(op, {})
    for key, index in slots.items():
        if 0 <= index < len(inputs):
            values = inputs[index].flatten().long().tolist()
            data[key] = values[0] if key in _SCALARS and values else values
    return data


def _repeated(params: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """The library works out from these which input a list belongs to."""
    return {key: params[key] for key in keys if params.get(key)}


def _self_attention(params: Mapping[str, Any], count: int) -> _Slots:
    mode, mask = params.get("calcType"), params.get("maskType")
    if mode == _PACKED:
        return {"seqLen": 4 - (not mask) - bool(params.get("mlaVHeadSize"))}
    if mode == _PREFIX:
        first = 4 if mask == _BUILT_IN_MASK else 5
        return {"seqLen": first, "kvSeqLen": first + 1}
    # They come before layerId, however many of k, v and the mask are left out.
    first = min(count - (params.get("scaleType") == 1) - 3, 6)
    return {"tokenOffset": first, "seqLen": first + 1}


def _paged_attention(params: Mapping[str, Any]) -> _Slots:
    lengths = 3 if params.get("mlaVHeadSize") else 4
    following = lengths + 1 + bool(params.get("maskType"))
    slots = {"contextLens": lengths}
    if params.get("batchRunStatusEnable"):
        slots["batchRunStatus"] = following
    if params.get("calcType") == 1:
        slots["qLens"] = following
    return slots


def _latent_attention(params: Mapping[str, Any]) -> _Slots:
    if params.get("calcType") in (1, 3):
        return {"contextLens": 5, "qSeqlen": 7 if params.get("maskType") else 6}
    return {"contextLens": 5}
