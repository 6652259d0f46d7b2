"""What each of aclnn's statuses says about the case."""

from collections.abc import Callable

from farm.errors import RuntimeFault, Unsupported

REFUSED = {161001: "an argument is null", 161002: "an argument is invalid"}
_FAILED = {561000: "an internal error", 561001: "shape inference failed", 561002: "tiling failed"}
_MISSING = {561003: "no kernel was found", 561107: "no OPP path", 561112: "no kernel package"}
_OUT_OF_MEMORY, _RUNTIME = 207001, 361001


def error_of(function: str, status: int, message: Callable[[], str]) -> Exception:
    """A RuntimeError is blamed on the operator, and the device tells its kind from the code."""
    text = f"{function} returned the error code {status}"
    if status // 1000 == 507:  # After a device fault, asking for the message can abort.
        return RuntimeError(f"{text} (a device fault)")
    meaning = (REFUSED | _FAILED | _MISSING | {_OUT_OF_MEMORY: "out of device memory"}).get(status)
    text = f"{text} ({meaning or 'an error of the runtime'}). {message()}".strip()
    if status != _RUNTIME:  # CANN gives errors of the host the same code as faults of the device.
        text = text.replace("EZ9999", "an inner error")
    if status in _MISSING:
        return Unsupported(text)
    return RuntimeError(text) if meaning else RuntimeFault(text)
