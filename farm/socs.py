"""The Ascend SoC families that case files name."""

from typing import NamedTuple

from farm.enums import StrEnum
from farm.errors import FarmError
from farm.registry import unknown


class Capabilities(NamedTuple):
    """What a SoC can do. There are no defaults, so a new SoC must state each."""

    bfloat16: bool
    nd_cube: bool
    """Its matrix and attention operators take ND tensors. Older chips need the NZ format."""
    lccl: bool
    """ATB's own library for collectives runs on it."""
    copies_nz: bool
    """torch_npu can copy a tensor in an internal format, such as NZ, to and from the host."""
    exact_gelu: bool
    """torch's `gelu` obeys `approximate`. Otherwise it is always the tanh form."""
    unstated: bool
    """An ATB row with an empty SocVersion is meant for it."""


class Soc(StrEnum):
    ASCEND_910B = "Ascend910B"
    ASCEND_950 = "Ascend950"
    ASCEND_310P = "Ascend310P"
    ASCEND_910A = "Ascend910A"
    ASCEND_310B = "Ascend310B"

    @property
    def has(self) -> Capabilities:
        return _CAPABILITIES[self]

    @classmethod
    def named(cls, name: str) -> "Soc":
        """Finds the family that a user types: in upper or lower case, with or without `Ascend`."""
        for soc in cls:
            if name.strip().lower() in (soc.lower(), soc.lower().removeprefix("ascend")):
                return soc
        raise unknown("SoC", name, [soc.value for soc in cls])

    @classmethod
    def of_chip(cls, chip: str) -> "Soc":
        """Returns the family of a chip as the runtime names it, such as `Ascend910B3`."""
        name = chip.lower()
        if name == "ascend910b":  # With no model number, this is a first-generation chip.
            return cls.ASCEND_910A
        for fragment, soc in _CHIP_FRAGMENTS.items():
            if fragment in name:
                return soc
        raise FarmError(f"the chip {chip!r} belongs to no known Ascend SoC")


DEFAULT_SOC = Soc.ASCEND_910B

_CAPABILITIES = {
    Soc.ASCEND_910B: Capabilities(
        bfloat16=True, nd_cube=True, lccl=True, copies_nz=True, exact_gelu=False, unstated=True
    ),
    Soc.ASCEND_950: Capabilities(
        bfloat16=True, nd_cube=True, lccl=False, copies_nz=False, exact_gelu=True, unstated=True
    ),
    Soc.ASCEND_310P: Capabilities(
        bfloat16=False, nd_cube=False, lccl=False, copies_nz=True, exact_gelu=False, unstated=True
    ),
    Soc.ASCEND_910A: Capabilities(
        bfloat16=False, nd_cube=False, lccl=True, copies_nz=True, exact_gelu=False, unstated=False
    ),
    Soc.ASCEND_310B: Capabilities(
        bfloat16=False, nd_cube=False, lccl=True, copies_nz=True, exact_gelu=False, unstated=False
    ),
}

_CHIP_FRAGMENTS = {
    "ascend910b": Soc.ASCEND_910B,
    "ascend910_93": Soc.ASCEND_910B,
    "ascend910_95": Soc.ASCEND_950,
    "ascend950": Soc.ASCEND_950,
    "ascend310p": Soc.ASCEND_310P,
    "ascend910a": Soc.ASCEND_910A,
    "ascend910pro": Soc.ASCEND_910A,
    "ascend910premium": Soc.ASCEND_910A,
    "ascend310b": Soc.ASCEND_310B,
}
