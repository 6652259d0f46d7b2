"""The header of ATB's `.bin` dumps: `key=value` lines up to `$End`, then raw elements."""

import math
import stat
from dataclasses import dataclass
from pathlib import Path

from farm import limits
from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.errors import FarmError

_MOST_HEADER_BYTES = 1 << 16


@dataclass(frozen=True)
class Header:
    spec: TensorSpec
    offset: int
    """Where the elements start."""


def read_header(path: Path) -> Header:
    """This also checks that the file holds exactly the elements that its header promises."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise ValueError("not a regular file")
        with path.open("rb") as file:
            header = parse_header(file.read(_MOST_HEADER_BYTES))
        held = path.stat().st_size - header.offset
    except OSError as error:
        raise FarmError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise FarmError(f"{path}: {error}") from error
    if held != header.spec.nbytes:
        raise FarmError(f"{path}: holds {held} bytes, but {header.spec} takes {header.spec.nbytes}")
    if held > limits.TENSOR_FILE_BYTES:
        raise FarmError(f"{path}: larger than the limit of {limits.TENSOR_FILE_BYTES >> 30} GiB")
    return header


def parse_header(data: bytes) -> Header:
    """Raises ValueError with the cause."""
    fields: dict[bytes, bytes] = {}
    offset = 0
    for line in data.split(b"\n")[:-1]:
        offset += len(line) + 1
        key, _, value = line.strip().partition(b"=")
        if key == b"$End":
            return Header(_spec(fields), offset)
        fields[key] = value
    raise ValueError("not an ATB tensor dump: no $End line closes a header")


def format_header(spec: TensorSpec) -> bytes:
    dims = ",".join(map(str, spec.shape))
    fields = f"format={spec.format.value}\ndtype={spec.dtype.code}\ndims={dims}\n"
    return f"$Version=1.0\n{fields}$End=1\n".encode()


def _spec(fields: dict[bytes, bytes]) -> TensorSpec:
    try:
        shape = tuple(int(dim) for dim in fields[b"dims"].split(b",") if dim)
        spec = TensorSpec(
            DType.coded(int(fields[b"dtype"])), shape, MemoryFormat(int(fields[b"format"]))
        )
    except KeyError as error:
        raise ValueError(f"the header has no {error.args[0].decode()}") from None
    except ValueError as error:
        raise ValueError(f"the header cannot be read: {str(error)[:100]}") from None
    extent = math.prod(filter(None, shape))  # Even an empty tensor's strides must fit 64 bits.
    if spec.rank > limits.RANK or min(shape, default=0) < 0 or extent >= 1 << 59:
        raise ValueError("the header's dims are no shape")
    return spec
