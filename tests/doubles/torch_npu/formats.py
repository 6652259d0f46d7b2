"""Memory formats. A format belongs to a storage, so every view of a tensor has the same one."""

import warnings
import weakref
from enum import IntEnum

from farm.operators import nz
from torch_npu.state import Process

Format = IntEnum(  # torch_npu/npu/_format.py, as far as FormatHelper.cpp knows them.
    "Format",
    {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NDHWC": 27}
    | {"FRACTAL_NZ": 29, "NCDHW": 30, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33},
)
BASE = (Format.NCHW, Format.NHWC, Format.ND, Format.NCDHW)

_tags = weakref.WeakKeyDictionary()
"""By storage: its format, and the shape that it had when it got that format."""


def tag(host, acl_format=None):
    """A new storage gets its format from its rank (InferFormat.cpp, GuessBaseFormat)."""
    storage = host.untyped_storage()
    if acl_format is not None:
        _tags[storage] = (Format(acl_format), host.shape)
    elif storage not in _tags:
        _tags[storage] = ({4: Format.NCHW, 5: Format.NCDHW}.get(host.dim(), Format.ND), host.shape)


def format_of(host):
    return _tags[host.untyped_storage()][0]


def granted(host, acl_format):
    """The format that a cast to or from an internal format really gives, or None for the rank's."""
    if acl_format in BASE:  # InferFormat.cpp, GuessFormatUnit
        return None if acl_format == Format.ND and host.dim() == 4 else acl_format
    if not Process.internal_formats:  # TensorFactories.cpp, empty_with_format
        warnings.warn("Cannot create tensor with internal format", stacklevel=3)
        return None
    if acl_format == Format.FRACTAL_NZ and host.dim() < 2:  # InferFormat.cpp, GuessStorageFormat
        warnings.warn("Cannot create tensor with NZ format while dim < 2", stacklevel=3)
        return None
    if acl_format == Format.NC1HWC0 and host.dim() > 4:  # FormatHelper.cpp, InferShapeLessTo4
        raise RuntimeError("input dim > 4 when InferShapeLessTo4")
    return acl_format


def as_stored(host):
    """The values in the order in which they lie on the card, under the tensor's own shape."""
    acl_format, shape = _tags[host.untyped_storage()]
    if acl_format != Format.FRACTAL_NZ:
        return host
    return nz.to_nz(host.reshape(shape)).flatten()[: host.numel()].view(host.shape)
