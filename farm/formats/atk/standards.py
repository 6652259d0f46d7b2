"""ATK's accuracy standards, and the comparison that the farm uses for each."""

import math
import re
from dataclasses import dataclass
from typing import Any

from farm.errors import shown
from farm.formats.atk.ranges import number
from farm.precision.rule import Rule

_METHODS = {
    "default": "mixed",
    "mixed_tolerance_bm": "mixed",
    "single_bm": "stat_rel_err",
    "md5": "binary",
    "binary_standard_v2": "binary",
    "equal": "close",
    "double_benchmark": "cross_check",
    "cv_fused_double_benchmark": "cross_check",
    "stand_quantize": "mixed",
    "random_bm": "distribution",
}
_TYPES = ("high_precision", "high_performance", "vector_fused")
_PREFIXES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4m3",
    "float8_e5m2": "fp8e5m2",
}
_DTYPE_OPTION = re.compile(r"(fp16|bf16|fp32|hf32|fp8e4m3|fp8e5m2)_(\w+)")
_OPTIONS = {
    "single_bm": {"error": "error", "eb": "bias"},
    "mixed": {k: k for k in ("rtol", "atol", "required_matched_ratio", "max_abs_error_limit")},
    "cross_check": {
        "max_re_ration": "mare_ratio",
        "max_re_ratio": "mare_ratio",
        "avg_re_ratio": "mere_ratio",
        "root_mean_squared_ratio": "rmse_ratio",
    },
}
"""By method: ATK's name for an option, without its dtype, and ours."""
_POWER = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)\s*(?:\*\*|\^)\s*\(?\s*([+-]?\d{1,3})\s*\)?")


@dataclass(frozen=True, slots=True)
class Standard:
    name: str
    method: str
    type: str | None = None
    limits: tuple[tuple[str, float], ...] = ()
    ignored: tuple[str, ...] = ()
    """The options that the farm's method has no use for."""

    def __str__(self) -> str:
        return f"{self.name} {self.type}" if self.type else self.name

    @property
    def is_exact(self) -> bool:
        return self.method in ("binary", "close")

    def rule(self, dtype: str, *, from_floats: bool) -> Rule:
        """`from_floats` says that the case has a floating-point input, so rounding may differ."""
        if self.method == "close":
            return Rule("close", {"rtol": 0, "atol": 0, "ptol": 0})
        if self.method in ("binary", "distribution"):
            return Rule(self.method)
        if dtype.startswith(("int", "uint", "bool")):
            rounded = (
                ("int8", "uint8") if self.name == "stand_quantize" else ("int8",) * from_floats
            )
            return Rule("quant" if dtype in rounded else "binary")
        if self.method == "cross_check" and dtype not in ("float16", "bfloat16", "float32"):
            return Rule("mixed")
        options: dict[str, float | str] = {"type": self.type} if self.type else {}
        if self.method == "cross_check":
            options["level"] = "L0"
        for key, value in self.limits:
            prefix, option = _split(key)
            if prefix in (None, _PREFIXES.get(dtype, "fp32")):
                options[_OPTIONS[self.method][option]] = value
        return Rule(self.method, options)


def read(given: Any) -> Standard:
    """Reads `standard.acc`. Raises ValueError with the cause."""
    name = given
    options: Any = {}
    if isinstance(given, dict) and len(given) == 1:
        ((name, options),) = given.items()
    if not isinstance(name, str) or name not in _METHODS:
        raise ValueError(f"{shown(name)} is not a standard; use one of {', '.join(_METHODS)}")
    if not isinstance(options, dict | None):
        raise ValueError(f"the options of {name} are {shown(options)}, not an object")
    options = {key: value for key, value in (options or {}).items() if value is not None}
    method, kind = _METHODS[name], None
    older = "type" in options or any(_split(key)[1] in _OPTIONS["single_bm"] for key in options)
    if name in ("single_bm", "default") and older:
        method, kind = "single_bm", options.pop("type", "high_precision")
        if kind not in _TYPES:
            raise ValueError(f"the type {shown(kind)} is not one of {', '.join(_TYPES)}")
    known = [key for key in options if _split(key)[1] in _OPTIONS.get(method, ())]
    limits = tuple((key, _threshold(key, options[key])) for key in known)
    return Standard(name, method, kind, limits, tuple(key for key in options if key not in known))


def _split(key: str) -> tuple[str | None, str]:
    match = _DTYPE_OPTION.fullmatch(key)
    return (match[1], match[2]) if match else (None, key)


def _threshold(key: str, given: Any) -> float:
    """Reads a number, or a power such as `2**-10`. Nothing is evaluated."""
    try:
        power = _POWER.fullmatch(given.strip()) if isinstance(given, str) else None
        value = math.pow(float(power[1]), int(power[2])) if power else float(number(given))
    except (ValueError, OverflowError):
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{key} is {shown(given)}, not a threshold such as 0.001 or 2**-10")
    return value
