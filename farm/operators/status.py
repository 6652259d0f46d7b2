"""ATB's stages and status codes, and the ExpectedError column that names them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from farm.enums import StrEnum


class Stage(StrEnum):
    CREATE = "C"
    INFER = "I"
    SETUP = "S"
    EXECUTE = "E"


class Code(IntEnum):
    NO_ERROR = 0
    INVALID_PARAM = 1
    INVALID_GRAPH = 2
    INTERNAL_ERROR = 3
    RT_FAIL = 4
    INVALID_IN_TENSOR_NUM = 5
    INVALID_TENSOR_DTYPE = 6
    INVALID_TENSOR_FORMAT = 7
    INVALID_TENSOR_DIM = 8
    INVALID_TENSOR_SIZE = 9
    OPERATION_NULL_RUNNER = 10
    GRAPH_INFERSHAPE_FUNC_FAIL = 11
    CANN_ERROR = 12
    INVALID_TENSOR_INI_MATCH = 13
    INVALID_TENSOR_ADDR = 14
    INVALID_TENSOR_NUM = 15
    INVALID_TENSOR_DIM_NUM = 16
    INVALID_SINGLE_OPERATION_PARAM = 17
    GRAPH_NODE_RESHAPE_FUNC_FAIL = 18
    INVALID_GRAPH_NODE_CHUNK = 19
    INVALID_CONTEXT_ADDR = 20
    INVALID_STREAM = 21
    INVALID_WORKSPACE_SIZE = 22
    INVALID_WORKSPACE_ADDR = 23
    INVALID_OPERATION_ADDR = 24
    HCCL_FAIL = 25
    OUT_OF_DEVICE_MEMORY = 26
    OUT_OF_HOST_MEMORY = 27
    COMM_EMPTY = 28
    COPY_HOST_MEMORY_FAIL = 29

    @property
    def label(self) -> str:
        return f"ERROR_{self.name}" if self else self.name


@dataclass(frozen=True, slots=True)
class Ending:
    """Where a call stops and with which status. With no stage, it runs through and is compared."""

    stage: Stage | None = None
    code: Code = Code.NO_ERROR

    @classmethod
    def parse(cls, text: str) -> Ending:
        """Raises ValueError for anything but `NO_ERROR` or `<stage>:<status>`."""
        if text.upper() == "NO_ERROR":
            return cls()
        stage, _, label = text.upper().partition(":")
        if label not in _CODES:
            raise ValueError(text)
        return cls(Stage(stage), _CODES[label])

    def reaches(self, stage: Stage) -> bool:
        return self.stage is None or _ORDER.index(stage) <= _ORDER.index(self.stage)

    def __str__(self) -> str:
        return f"{self.stage}:{self.code.label}" if self.stage else self.code.label


_CODES = {code.label: code for code in Code}
_ORDER = list(Stage)
