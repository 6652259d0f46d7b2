"""The vocabulary of an operator's checks."""

from farm.cases.atb.status import Code

PARAM = Code.INVALID_PARAM
COUNT = Code.INVALID_IN_TENSOR_NUM
DIM = Code.INVALID_TENSOR_DIM
DIM_NUM = Code.INVALID_TENSOR_DIM_NUM
SIZE = Code.INVALID_TENSOR_SIZE
DTYPE = Code.INVALID_TENSOR_DTYPE
FORMAT = Code.INVALID_TENSOR_FORMAT
INI_MATCH = Code.INVALID_TENSOR_INI_MATCH


class Refusal(Exception):
    """A call's arguments were turned down, by our rules or by the native library."""

    def __init__(self, code: Code, rule: str) -> None:
        super().__init__(rule)
        self.code = code
        self.rule = rule


def require(holds: object, code: Code, rule: str) -> None:
    """One check. `rule` says what must hold; it names the check, so it is a fixed text."""
    if not holds:
        raise Refusal(code, rule)
