"""The sample of CANN's own ATK files."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch

from farm.formats.atk import arguments, inputs
from farm.formats.atk.case import FUNCTION, AtkCase
from farm.formats.atk.stand_in import InputDataset
from farm.formats.loading import load
from farm.providers.aclnn.binding import bind
from farm.providers.aclnn.headers import CParameter, Prototype
from farm.providers.described import DescribedCall, OutputTensor
from farm.tensors.draws import Draws
from tests.support.ttk import run_case


@pytest.fixture(scope="module")
def cases(real_data):
    return load([real_data / "atk"]).cases


def test_every_case_is_read(cases):
    assert Counter(map(type, cases)) == {AtkCase: 7292}
    assert len({case.row_id for case in cases}) == 7292


def test_a_small_function_case_of_each_operator_and_dtype_passes(cases):
    small = {(c.op, c.dtype): c for c in cases if c.api_type == FUNCTION and c.elements <= 2000}
    assert len(small) > 150
    assert [case.where for case in small.values() if run_case(case).status != "passed"] == []


def kind_of_input(given):
    if given.type != "attr":
        return f"acl{given.type.title()}{'List' if given.container else ''}*"
    return "array" if given.container else "text" if given.items[0].dtype == "string" else "number"


def kind_of_parameter(c_type):
    if c_type.endswith("Array*"):
        return "array"
    return "text" if c_type == "char*" else c_type if c_type.endswith("*") else "number"


def drawn_small(case):
    data = InputDataset()
    for index, given in enumerate(case.inputs):
        small = replace(given, items=tuple(replace(item, shape=(1,)) for item in given.items))
        value = inputs.generate(small, Draws(0, case.case_id).fork(index), "uniform")
        data.kwargs.update({given.name: value}) if given.name else data.args.append(value)
    return data


def test_every_case_that_fits_its_signature_binds(cases, real_data):
    """A case fits if its arguments have the kinds of the parameters that are not outputs."""
    signatures = json.loads((real_data / "atk" / "aclnn-signatures.json").read_text())
    counts, calls = Counter(), {}
    for case in cases:
        parameters = tuple(CParameter(*text.split()) for text in signatures.get(case.op, ()))
        kinds = [kind_of_input(given) for given in case.inputs if not given.is_layout]
        outputs = []
        for parameter in parameters:
            if kinds[:1] == [kind_of_parameter(parameter.type)]:
                del kinds[0]
            else:
                outputs.append(parameter)
        fits = bool(parameters) and not kinds and all(each.takes_tensors for each in outputs)
        counts[fits] += 1
        if fits:
            calls[case.op, repr(case.params), len(case.tensors)] = case, parameters, outputs
    for case, parameters, outputs in calls.values():
        given = arguments.described(case, drawn_small(case), [None] * len(case.tensors))
        results = [OutputTensor((1,), torch.float32)] * max(len(outputs), 1)
        bound = bind(Prototype(case.op, parameters), DescribedCall(given, results))
        written = [each.parameter for each in bound if each.is_result]
        assert written == (outputs or [parameters[0]]), case.where
    assert counts == {True: 7069, False: 223}
