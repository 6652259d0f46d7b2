import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.cases.model import InvalidCase
from farm.errors import FarmError
from farm.formats.base import FORMATS
from farm.formats.loading import load
from farm.settings import Settings
from tests.support.atk import add, attr, case, scalar, tensor, to_case, write_cases


def read(tmp_path, cases, **options):
    return load([write_cases(tmp_path / "any_name.json", cases, **options)]).cases


def test_files_are_recognised_by_content_in_any_encoding(tmp_path):
    text = json.dumps([add(), add(shape=(2,), id=1)], indent=1)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / f"{encoding}.json").write_text(text, encoding=encoding, newline="\r\n")
    (tmp_path / "atk_config.json").write_text('{"inputs": [], "standard": 1}')
    (tmp_path / "list.json").write_text("[1, 2]")
    corpus = load([tmp_path])
    second = text[: text.rindex('"id"')].count("\n")
    assert [(each.line, each.name) for each in corpus.cases] == 3 * [
        (2, "aclnnAdd_0"),
        (second, "aclnnAdd_1"),
    ]
    assert len({each.case_id for each in corpus.cases}) == 2
    assert corpus.notes == []


def test_an_id_follows_what_is_computed_and_nothing_else():
    own = to_case(add()).case_id
    respelt = add(id=9, aclnn_name="aclnnAdd", acc="md5", uuid="x", dtype="float32")
    respelt["inputs"][0] |= {"type": " Tensor", "dtype": "FP32 "}
    respelt["inputs"][2]["range_values"] = [2.0]
    assert to_case(respelt).case_id == own
    others = [add(shape=(8, 4)), add(dtype="fp16"), add(aclnn_name="Adds"), add(name="torch.sub")]
    assert len({own, *(to_case(each).case_id for each in others)}) == 5


def test_cases_on_one_line_or_with_one_id_have_rows_of_their_own(tmp_path):
    assert len({each.row_id for each in read(tmp_path, [add(), add(), add(id=1), 5, 5])}) == 5


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (add(dtype="fp17"), "inputs[0].dtype: unknown dtype 'fp17'; use one of fp16"),
        (add(shape=(-1,)), "inputs[0].shape"),
        (add(shape=(2**40, 2**40)), "too many elements"),
        (add(inputs={}), "inputs: "),
        (add(inputs=[[tensor(), scalar("", "fp32", 1)]]), "inputs[0][1].type"),
        (add(inputs=[tensor(values="__import__('os')")]), "inputs[0].range_values"),
        (add(inputs=[tensor(values={"name": "nd", "mean": [0, "inf"], "std": 1})]), "mean"),
        (add(inputs=[attr("d", "torch_dtype", ["load"])]), "range_values: unknown dtype"),
        (add(acc="nearly"), "standard.acc: 'nearly' is not a standard"),
        (add(acc={"single_bm": {"fp16_error": "9**9**9"}}), "fp16_error"),
        (add(acc={"single_bm": {"fp16_eb": "open('x', 'w')"}}), "fp16_eb"),
        (add(aclnn_name="A; B"), "aclnn_name"),
        (add(inputs=[tensor(name="x"), tensor(name="x")]), "inputs[1].name"),
        (add(backward=True), "backward"),
        (add(outputs=2), "outputs: 2 is neither the position nor the name of an input"),
    ],
)
def test_a_malformed_case_is_invalid_and_the_others_are_read(tmp_path, bad, words):
    good, broken = read(tmp_path, [add(), bad | {"id": 7}])
    assert not isinstance(good, InvalidCase)
    assert broken.problem.startswith("id 7: ")
    assert words in broken.problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps([add()], indent=1)[:-9], r"a\.json:\d+: not valid JSON"),
        ("// Add\n" + json.dumps([add()]), r"a\.json:1: not valid JSON"),
        ("[" * 100_000, "limit of 32"),
        (json.dumps([add(note=json.loads('{"a":' * 40 + "1" + "}" * 40))]), "limit of 32"),
        (json.dumps([add(note=1)]).replace('"note": 1', '"note": ' + "9" * 5000), "digits"),
    ],
    ids=["cut", "comment", "brackets", "nested", "digits"],
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(FarmError, match=words):
        load([tmp_path / "a.json"])


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with write_cases(tmp_path / "a.json", [add()]).open("r+b") as file:
        file.truncate(65 << 20)
    with pytest.raises(FarmError, match="limit of 64 MiB"):
        load([tmp_path / "a.json"])


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.sampled_from([*add(), *tensor(), "format", "acc"]), _JSON, st.integers(0, 2))
def test_any_value_in_any_field_gives_a_case_that_can_be_stored(tmp_path_factory, key, value, at):
    changed = add(acc=value) if key == "acc" else add()
    (changed if key in changed else changed["inputs"][at])[key] = value
    found = read(tmp_path_factory.getbasetemp(), [add(), changed])[1]
    json.dumps([found.definition(), found.params], allow_nan=False)


def test_a_stored_perf_case_is_built_again(tmp_path):
    given = case("Sum", "torch.sum", tensor(), [attr("dim", "int", 1, "attrs")])
    (perf,) = load([write_cases(tmp_path / "a.json", [given])], Settings(perf=True)).cases
    assert (perf.kind, perf.params) == ("perf", {"dim": [1]})
    assert perf.case_id != to_case(given).case_id
    assert FORMATS["atk"].restore(perf.definition(), perf.source, 1, tmp_path.joinpath) == perf
