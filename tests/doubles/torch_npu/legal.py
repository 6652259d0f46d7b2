"""ATB's own table of legal dtypes and formats, which DOUBLE_NPU_ATB_TABLE names.

The matching is that of CheckIniMatch in src/atb/operation/operation_base.cpp. The library picks
one section by the parameters; here a call may match any section of its operator and its SoC.
"""

import configparser
import re
from functools import cache

from farm.operators.checks import INI_MATCH, Refusal
from farm.socs import Soc
from torch_npu.state import setting

_OTHER_CHIPS = "Atlas200I|Atlas300|AtlasTrain|NotAtlas800|310[pP]"


def check(op, soc, inputs, outputs=()):
    if not (path := setting("ATB_TABLE")):
        return
    combinations = _combinations(path, op, soc)
    if combinations and not any(
        _match(ins, inputs) and (not outputs or _match(outs, outputs)) for ins, outs in combinations
    ):
        raise Refusal(INI_MATCH, "atb_ops_info.ini lists the combination")


def _match(listed, specs):
    return len(listed) == len(specs) and all(
        spec.empty or pair == (spec.dtype.atb_name, spec.format.name.lower())
        for pair, spec in zip(listed, specs, strict=True)
    )


@cache
def _table(path):
    table = configparser.ConfigParser(strict=False)
    table.read(path, encoding="utf-8")
    return table


@cache
def _combinations(path, op, soc):
    foreign = _OTHER_CHIPS + ("" if soc is Soc.ASCEND_950 else "|(?<!A2and)950")
    stem = op.removesuffix("Operation")
    own = rf"{stem}(Cover|SingleTopK|BatchTopK\w*)?Operation"
    found = []
    for name, section in _table(path).items():
        if re.match(own, name) and not re.search(foreign, name):
            inputs, outputs = _columns(section, "input"), _columns(section, "output")
            for index in range(len([*inputs, *outputs][0])):
                found.append([[slot[index] for slot in side] for side in (inputs, outputs)])
    return found


def _columns(section, side):
    slots = []
    while f"{side}{len(slots)}.dtype" in section:
        cells = (section[f"{side}{len(slots)}.{key}"] for key in ("dtype", "format"))
        slots.append(list(zip(*(re.findall(r"\w+", cell) for cell in cells), strict=True)))
    return slots
