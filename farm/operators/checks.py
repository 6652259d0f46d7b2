"""The vocabulary of an operator's checks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from farm.cases.specs import Shape, TensorSpec
from farm.errors import BadCell
from farm.operators.status import Code
from farm.socs import Soc

PARAM = Code.INVALID_PARAM
COUNT = Code.INVALID_IN_TENSOR_NUM
DIM = Code.INVALID_TENSOR_DIM
DIM_NUM = Code.INVALID_TENSOR_DIM_NUM
SIZE = Code.INVALID_TENSOR_SIZE
DTYPE = Code.INVALID_TENSOR_DTYPE
FORMAT = Code.INVALID_TENSOR_FORMAT
INI_MATCH = Code.INVALID_TENSOR_INI_MATCH

_RECORD: ContextVar[dict[str, Code] | None] = ContextVar("record", default=None)
_WAIVED = ContextVar("waived", default=False)


class Refusal(Exception):
    """A call's arguments were turned down, by our rules or by the native library."""

    def __init__(self, code: Code, rule: str, detail: str = "") -> None:
        super().__init__(f"{rule} ({detail})" if detail else rule)
        self.code = code
        self.rule = rule


def require(holds: object, code: Code, rule: str) -> None:
    """One check. `rule` says what must hold; it names the check, so it is a fixed text."""
    note_applied(code, rule)
    if not (holds or _WAIVED.get()):
        raise Refusal(code, rule)


def note_applied(code: Code, rule: str) -> None:
    if (record := _RECORD.get()) is not None:
        record[rule] = code


@contextmanager
def recording() -> Iterator[dict[str, Code]]:
    """The rule and code of each check that the block applies, whether it holds or not."""
    record: dict[str, Code] = {}
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


@contextmanager
def waiving() -> Iterator[None]:
    """No check refuses a call in the block. The code after a check may then fail in any way."""
    token = _WAIVED.set(True)
    try:
        yield
    finally:
        _WAIVED.reset(token)


def require_910b(soc: Soc) -> None:
    require(soc is Soc.ASCEND_910B, PARAM, "the operator needs a 910B")


def require_shapes(
    outputs: Sequence[TensorSpec], inferred: Sequence[Shape], rank: Code = DIM, dims: Code = DIM
) -> None:
    """Stage S of an operator that checks its outputs' shapes, with the code for each fault."""
    for spec, shape in zip(outputs, inferred, strict=True):
        require(spec.rank == len(shape), rank, "each output has the inferred rank")
        require(spec.shape == shape, dims, "each output has the inferred dimensions")


def assume(holds: object, rule: str) -> None:
    """For `check_values`: shapes that the library accepts, though it would read astray."""
    if not holds:
        raise BadCell("InShape", f"the result is undefined unless {rule}")
