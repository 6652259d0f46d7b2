"""The checks that all operators share, and that no arguments make an operator's rules raise."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.authoring.mutations import mutants
from farm.authoring.samples import SMALL, samples
from farm.errors import Unsupported
from farm.operators.base import OPERATORS
from farm.socs import Soc
from tests.support.maths import ending
from tests.support.rows import add_row, run_row

ADD = {"elewiseType": 8}


def output(dtype="float16", shape="4", count="1"):
    return {"OutNum": count, "OutDType": dtype, "OutFormat": "nd;nd", "OutShape": shape}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, "C:PARAM"),
        ({"elewiseType": "8"}, "C:PARAM"),
        ({"elewiseType": None}, "C:PARAM"),
        ({"elewiseType": 8.0}, "ok"),
        ({"elewiseType": 8.7}, "ok"),
        ({**ADD, "rsv": [0, 0]}, "ok"),
        ({**ADD, "rsv": [0, 1]}, "C:PARAM"),
        ({**ADD, "mulsParam": {"rsv": [1]}}, "C:PARAM"),
        ({**ADD, "soc": "elsewhere", "promoted": 3, "unheardOf": [1]}, "ok"),
    ],
)
def test_parameters(params, expected):
    assert ending("Elewise", params, "4;4") == expected


def test_a_mistyped_parameter_is_named():
    assert "mulsParam.varAttr" in run_row(add_row(params={"mulsParam": {"varAttr": "2"}})).reason


@pytest.mark.parametrize(
    ("shapes", "dtypes", "cells", "expected"),
    [
        ("4", "float16", {}, "I:IN_NUM"),
        ("0;4", "bool", {}, "I:DIM"),
        ("1,1,1,1,1,1,1,1,4;4", "float16", {}, "I:DIM"),
        ("1000000,1000000;1", "bool", {}, "I:SIZE"),
        ("4;5", "float16;bf16", {}, "I:INI_MATCH"),
        ("4;4", "float16", {"InFormat": "nd;fractal_nz"}, "I:INI_MATCH"),
        ("4;4", "float16", {"InFormat": "nd;nchw"}, "ok"),
        ("4;4", "uint32", {}, "ok"),
        ("4;4", "float16", output("float"), "S:INI_MATCH"),
        ("4;4", "float16", output(shape="0"), "S:DIM"),
        ("4;4", "float16", output("float16;float16", "4;4", "2"), "S:IN_NUM"),
    ],
)
def test_tensors_are_checked_in_the_librarys_order(shapes, dtypes, cells, expected):
    assert ending("Elewise", ADD, shapes, dtypes, **cells) == expected


def test_older_chips_have_no_bf16():
    assert ending("Elewise", ADD, "4;4", "bf16", "Ascend310P") == "I:DTYPE"


@pytest.mark.parametrize("name", OPERATORS.names())
@settings(max_examples=10)
@given(data=st.data())
def test_rules_only_ever_accept_or_refuse(name, data):
    call = data.draw(st.sampled_from(samples(OPERATORS[name], *SMALL, [Soc.ASCEND_910B])))
    for _ in range(2):
        call = data.draw(st.sampled_from(list(mutants(call, [call.params]))))
        if not call.inputs:
            break
    for soc in Soc:
        with suppress(Unsupported):
            verdict = replace(call, outputs=None).verdict(soc)
            assert verdict.broken or verdict.inferred is not None
