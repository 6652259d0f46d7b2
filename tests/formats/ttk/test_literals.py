import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.formats.ttk.literals import parse

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=4).map(tuple) | st.dictionaries(st.text(), inner, max_size=3)
    ),
    max_leaves=12,
)
WORDS = "1 9 99999 1e308 1j 'a' '%s' inf nan None True int float str tuple torch x lambda for in if"
TOKENS = st.sampled_from([*"()()[]{},,:*+-/%.\\\0", "**", "//", "<<", *WORDS.split()])
EXPRESSIONS = st.recursive(
    st.sampled_from(
        ["0", "-1", "9", "10**9", "1e308", "1j", "'a'", "inf", "nan", "None", "()", "{}"]
    ),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from([*"+-*/%,", "**", "<<", "//"]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(["int", "float", "str", "tuple", "-", "+"]), inner
        )
        | st.builds("{{{}:{}}}".format, inner, inner)
    ),
)


@given(VALUES)
def test_what_python_prints_reads_back(value):
    assert repr(parse(repr(value))) == repr(value)


@settings(max_examples=400)
@given(st.lists(TOKENS, max_size=12).map("".join) | EXPRESSIONS | st.text(), st.booleans())
def test_any_text_gives_a_small_value_or_a_value_error(text, bare_words):
    with suppress(ValueError):
        assert len(repr(parse(text, bare_words=bare_words))) < 10**8


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1, [2*3, 2**4]]", (1, (6, 16))),
        ("(8,)*2 + (1,)", (8, 8, 1)),
        ("(-inf, float('inf'), 1/4)", (-math.inf, math.inf, 0.25)),
        ("{'dtype': torch.float16, 'on': true}", {"dtype": "torch.float16", "on": True}),
        ("-0", -0.0),
    ],
)
def test_expressions(text, value):
    assert repr(parse(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("len('a')", "not plain data"),
        ("__import__('math')", "not plain data"),
        ("().__class__", "not plain data"),
        ("torch.os.sep", "not plain data"),
        ("[x for x in (1,)]", "not plain data"),
        ("(1, 2)[0]", "not plain data"),
        ("{**{}}", "not plain data"),
        ("f'{1}'", "not plain data"),
        ("'%999999999d' % 1", "only numbers"),
        ("9**9**9", "limit"),
        ("1 << 10**9", "limit"),
        ("(1,) * 10**9", "limit"),
        ("((1,) * 999,) * 999", "limit"),
        ("[" * 40 + "]" * 40, "limit"),
        pytest.param("(" * 5000 + ")" * 5000, "nested", id="brackets"),
        pytest.param("-" * 50_000 + "1", "limit", id="signs"),
        pytest.param("1+" * 40_000 + "1", "limit", id="sums"),
        ("1/0", "division"),
    ],
)
def test_code_and_bombs_are_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse(text)
