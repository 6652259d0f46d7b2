"""Attention against a loop over heads and queries, which shares nothing with the operators."""

import numpy as np
import pytest
import torch

from farm.operators.nz import to_nz
from tests.support.maths import close, compute, draw, ending, exact
from tests.support.moving import ints
from tests.support.rows import row, run_row

HEADS = {"headNum": 4, "kvHeadNum": 2, "qkScale": 0.25}
PACKED = {**HEADS, "calcType": 3}


def attention(q, k, v, bias=lambda head, query, key: 0.0, weigh=lambda score: 0.25 * score):
    out = np.zeros((*q.shape[:2], v.shape[2]))
    for query, head in np.ndindex(*q.shape[:2]):
        own = head // (q.shape[1] // k.shape[1])
        scores = np.array(
            [weigh(q[query, head] @ k[key, own]) + bias(head, query, key) for key in range(len(k))]
        )
        weights = np.exp(scores - scores.max())
        out[query, head] = weights @ v[:, own] / weights.sum()
    return out


def causal(past=0, window=10**6):
    return lambda head, query, key: 0.0 if 0 <= query + past - key < window else -np.inf


def by_sequence(lengths, *tensors):
    return zip(*(np.split(t, np.cumsum(lengths)[:-1]) for t in exact(*tensors)), strict=True)


def qkv(tokens=8, values=16, dtype=torch.float16):
    shapes = [(tokens, 4, 16), (tokens, 2, 16), (tokens, 2, values)]
    return [draw(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def triangle(side, value, dtype=torch.float16):
    return torch.full((side, side), value).triu(1).to(dtype)


def test_a_packed_prefill_without_a_mask_is_not_causal_and_ignores_q_scale():
    q, k, v = qkv(values=32)
    due = np.concatenate([attention(*sequence) for sequence in by_sequence([3, 5], q, k, v)])
    close(compute("SelfAttention", {**PACKED, "qScale": 0.1}, q, k, v, ints([3, 5])), due)
    merged = [tensor.flatten(1) for tensor in (q, k, v)]
    close(compute("SelfAttention", PACKED, *merged, ints([3, 5])), due.reshape(8, -1))


@pytest.mark.parametrize(
    ("params", "mask", "dtype", "soc", "window"),
    [
        ({"maskType": 1}, triangle(5, -10000), torch.float16, "Ascend910B", 5),
        ({"maskType": 1}, triangle(5, 1, torch.bfloat16), torch.bfloat16, "Ascend910B", 5),
        ({"maskType": 1}, triangle(5, 1, torch.int8), torch.float16, "Ascend950", 5),
        ({"maskType": 1}, triangle(2, -10000), torch.float16, "Ascend910B", 5),
        ({"maskType": 3}, triangle(128, -10000), torch.float16, "Ascend910B", 5),
        ({"maskType": 8, "windowSize": 2}, triangle(512, 0), torch.float16, "Ascend910B", 2),
    ],
    ids=["added", "bf16 flags", "byte flags", "smaller than the sequence", "compressed", "window"],
)
def test_causal_masks(params, mask, dtype, soc, window):
    q, k, v = qkv(dtype=dtype)
    due = [attention(*sequence, causal(0, window)) for sequence in by_sequence([3, 5], q, k, v)]
    actual = compute("SelfAttention", PACKED | params, q, k, v, mask, ints([3, 5]), soc=soc)
    close(actual, np.concatenate(due))


@pytest.mark.parametrize(
    ("kind", "shape", "pick"),
    [
        (1, (2, 5, 5), lambda mask, sequence, head: mask[sequence]),
        (2, (4, 5, 5), lambda mask, sequence, head: mask[head]),
        (2, (2, 4, 5, 5), lambda mask, sequence, head: mask[sequence, head]),
    ],
)
def test_a_mask_is_picked_by_sequence_and_head(kind, shape, pick):
    (q, k, v), mask = qkv(), draw(*shape)
    due = [
        attention(*tensors, lambda h, i, j, b=b: pick(exact(mask), b, h)[i, j])
        for b, tensors in enumerate(by_sequence([3, 5], q, k, v))
    ]
    actual = compute("SelfAttention", {**PACKED, "maskType": kind}, q, k, v, mask, ints([3, 5]))
    close(actual, np.concatenate(due))


def test_latent_values_are_the_first_channels_of_the_keys():
    q, k, _ = qkv()
    actual = compute("SelfAttention", {**PACKED, "mlaVHeadSize": 4}, q, k, ints([8]))
    close(actual, attention(*exact(q, k, k[..., :4])))


@pytest.mark.parametrize("soc", ["Ascend910B", "Ascend310P"])
def test_new_tokens_follow_their_past_in_one_layer_of_the_cache(soc):
    (q, k, v), lengths, ends = qkv(5), [2, 3], [6, 3]
    caches, mask = [draw(3, 2, 16, 32, seed=seed) for seed in (3, 4)], draw(2, 16, 16)
    due = []
    for b, (new_q, *news) in enumerate(by_sequence(lengths, q, k, v)):
        pasts = [exact(cache)[1, b, : ends[b] - lengths[b]].reshape(-1, 2, 16) for cache in caches]
        keys, values = map(np.concatenate, zip(pasts, news, strict=True))
        bias = lambda h, i, j, b=b: exact(mask)[b, i, j]  # noqa: E731
        due.append(attention(new_q, keys, values, bias, lambda score: 0.125 * score))
    stored, nz = [*caches, mask], ()
    if soc == "Ascend310P":
        stored, nz = map(to_nz, stored), (3, 4, 5)
    inputs = [*(t.flatten(1) for t in (q, k, v)), *stored, ints(ends), ints(lengths), ints([1])]
    params = {**HEADS, "maskType": 1, "qScale": 0.5}
    actual = compute("SelfAttention", params, *inputs, soc=soc, nz=nz)
    close(actual, np.concatenate(due).reshape(5, -1))


def test_a_decoder_clamps_the_scaled_scores_of_a_filled_cache():
    q, caches = draw(1, 4, 16), [draw(1, 1, 9, 32, seed=seed) for seed in (1, 2)]
    clamp = {"clampType": 1, "clampMin": -0.5, "clampMax": 0.25}
    params = {**HEADS, **clamp, "calcType": 2, "kvcacheCfg": 1}
    actual = compute("SelfAttention", params, q.flatten(1), *caches, *ints([[7], [1], [0]]))
    keys, values = (exact(cache)[0, 0, :7].reshape(7, 2, 16) for cache in caches)
    due = attention(exact(q), keys, values, weigh=lambda score: np.clip(score / 4, -0.5, 0.25))
    close(actual, due.reshape(1, -1))


TABLE, CONTEXTS = [[4, 1, -1], [0, 5, 2]], [20, 33]


def caches(dtype=torch.float16):
    return [draw(6, 16, 2, 16, low=-4, high=4, seed=seed, dtype=dtype) for seed in (1, 2)]


def context(cache, sequence):
    places = range(CONTEXTS[sequence])
    return np.array([cache[TABLE[sequence][j // 16], j % 16] for j in places])


def paged_attention(queries, keys, values, biases=(lambda *_: 0.0,) * 2):
    return np.concatenate(
        [
            attention(q, context(keys, b), context(values, b), biases[b])
            for b, q in enumerate(queries)
        ]
    )


def test_a_prefix_is_seen_whole_and_the_new_tokens_causally():
    q, (keys, values) = draw(5, 4, 16), caches()
    params = {**HEADS, "calcType": 4, "maskType": 9, "isTriuMask": 1, "kernelType": 1}
    lists = ints(TABLE), ints([4, 1]), ints(CONTEXTS)
    due = paged_attention(np.split(exact(q), [4]), *exact(keys, values), [causal(16), causal(32)])
    close(compute("SelfAttention", params, q, keys, values, *lists), due)


@pytest.mark.parametrize(
    ("params", "store", "soc", "nz"),
    [
        ({}, lambda cache: cache, "Ascend910B", ()),
        ({"inputLayout": 1}, lambda cache: cache.transpose(1, 2), "Ascend910B", ()),
        ({}, lambda cache: to_nz(cache.flatten(2)), "Ascend310P", (1, 2)),
    ],
    ids=["plain", "BNSD", "NZ"],
)
def test_paged_caches_in_each_layout(params, store, soc, nz):
    q, stored = draw(2, 4, 16), caches()
    inputs = q, *map(store, stored), ints(TABLE), ints(CONTEXTS)
    actual = compute("PagedAttention", HEADS | params, *inputs, soc=soc, nz=nz)
    close(actual, paged_attention(exact(q)[:, None], *exact(*stored)))


def test_paged_alibi_and_log_n():
    q, stored, mask, log_n = draw(2, 4, 16), caches(), draw(2, 4, 1, 40), torch.tensor([1.5, 2])
    params = {**HEADS, "maskType": 2, "scaleType": 1}
    actual = compute("PagedAttention", params, q, *stored, ints(TABLE), ints(CONTEXTS), mask, log_n)
    queries = (exact(q) * exact(log_n)[:, None, None])[:, None]
    biases = [lambda h, i, j, b=b: exact(mask)[b, h, 0, j] for b in (0, 1)]
    close(actual, paged_attention(queries, *exact(*stored), biases))


@pytest.mark.parametrize(("kind", "first_rows"), [(1, (18, 30)), (3, (0, 2))])
def test_several_queries_read_their_own_rows_of_the_mask(kind, first_rows):
    q, stored, mask = draw(5, 4, 16), caches(), draw(33, 33)
    inputs = q, *stored, ints(TABLE), ints(CONTEXTS), mask, ints([2, 3])
    actual = compute("PagedAttention", {**HEADS, "calcType": 1, "maskType": kind}, *inputs)
    biases = [lambda h, i, j, first=first: exact(mask)[first + i, j] for first in first_rows]
    close(actual, paged_attention(np.split(exact(q), [2]), *exact(*stored), biases))


@pytest.mark.parametrize("packed", [False, True])
def test_int8_caches_are_offset_and_then_scaled_by_channel(packed):
    q, stored = draw(2, 4, 16), caches(torch.int8)
    scale, offset = draw(32, low=0.1, high=0.3, dtype=torch.float32), draw(32, dtype=torch.int32)
    given = scale.view(torch.int32).long() if packed else scale
    inputs = q, *stored, ints(TABLE), ints(CONTEXTS), given, offset, given, offset
    actual = compute("PagedAttention", {**HEADS, "quantType": 1, "hasQuantOffset": True}, *inputs)
    real = [
        (c + exact(offset).reshape(2, 16)) * exact(scale).reshape(2, 16) for c in exact(*stored)
    ]
    close(actual, paged_attention(exact(q)[:, None], *real))


def test_an_empty_context_stays_zero_and_a_resting_sequence_has_no_query():
    q, stored = draw(2, 4, 16), caches()
    second = [context(cache, 1) for cache in exact(*stored)]
    inputs = q, *stored, ints(TABLE), ints([0, 33])
    empty = compute("PagedAttention", HEADS, *inputs)
    close(empty, np.concatenate([np.zeros((1, 4, 16)), attention(exact(q)[1:], *second)]))
    resting = compute(
        "PagedAttention", {**HEADS, "batchRunStatusEnable": True}, *inputs, ints([0, 1])
    )
    close(resting, np.concatenate([attention(exact(q)[:1], *second), np.zeros((1, 4, 16))]))


def test_compressed_heads_each_have_a_context_of_their_own():
    q, stored = draw(1, 4, 16), [cache[:, :, :1] for cache in caches()]
    razor = draw(6, 16, dtype=torch.float32)
    inputs = q, *stored, ints(TABLE), ints(CONTEXTS), razor
    actual = compute("PagedAttention", {**HEADS, "compressType": 2}, *inputs)
    biases = [lambda h, i, j, b=b: context(exact(razor), b)[j] / 4 for b in (0, 1)]
    due = paged_attention(exact(q).reshape(2, 1, 2, 16), *exact(*stored), biases)
    close(actual, due.reshape(1, 4, 16))


PAGED = "2,4,16;4,16,2,16;4,16,2,16;2,2;2", "float16;float16;float16;int32;int32"
PREFILL = "8,4,16;8,2,16;8,2,16;2", "float16;float16;float16;int32"


@pytest.mark.parametrize(
    ("name", "params", "tensors", "soc", "expected"),
    [
        ("SelfAttention", PACKED, PREFILL, "Ascend950", "ok"),
        ("SelfAttention", {**PACKED, "kvHeadNum": 3}, PREFILL, "Ascend910B", "C:PARAM"),
        ("SelfAttention", {**PACKED, "clampType": 1}, PREFILL, "Ascend950", "C:PARAM"),
        ("SelfAttention", {**PACKED, "maskType": 1}, PREFILL, "Ascend910B", "I:IN_NUM"),
        ("SelfAttention", {**PACKED, "calcType": "3"}, PREFILL, "Ascend910B", "C:PARAM"),
        ("SelfAttention", HEADS, PREFILL, "Ascend950", "C:PARAM"),
        ("PagedAttention", HEADS, PAGED, "Ascend950", "ok"),
        ("PagedAttention", {**HEADS, "qkScale": 2}, PAGED, "Ascend910B", "ok"),
        ("PagedAttention", {**HEADS, "qkScale": 2}, PAGED, "Ascend950", "C:PARAM"),
        ("PagedAttention", HEADS, PAGED, "Ascend310P", "I:INI_MATCH"),
    ],
)
def test_checks_by_soc(name, params, tensors, soc, expected):
    assert ending(name, params, *tensors, soc) == expected


def test_a_mode_without_maths_is_named():
    shapes = "2,4,8,16;2,2,8,16;2,2,8,16;2", "bf16;bf16;bf16;int32"
    outcome = run_row(row("SelfAttention", {**PACKED, "inputLayout": 1}, *shapes))
    assert (outcome.status, outcome.reason) == ("unsupported", "SelfAttention with the layout BNSD")


@pytest.mark.parametrize(
    ("name", "params", "tensors", "cause"),
    [
        ("SelfAttention", PACKED, PREFILL, "the lengths sum to the number of tokens"),
        ("PagedAttention", HEADS, PAGED, "each block in use exists"),
    ],
)
def test_random_lengths_and_tables_make_a_row_invalid(name, params, tensors, cause):
    cells = {"DataGenType": ";".join(["random"] * 5), "DataGenRange": ";".join(["9,9"] * 5)}
    outcome = run_row(row(name, params, *tensors, **cells))
    assert outcome.status == "invalid"
    assert cause in outcome.reason


def test_declared_caches_that_make_no_call_are_replaced_by_small_ones():
    shapes = ";".join(["4,3,32,128"] * 3 + ["80,3,2048,4096"] * 2 + ["256,256", "3", "3", "1"])
    dtypes = ";".join(["bf16"] * 6 + ["int32"] * 3)
    outcome = run_row(row("SelfAttention", {"headNum": 4, "maskType": 1}, shapes, dtypes))
    assert (outcome.status, outcome.accuracy.elements) == ("passed", 12 * 4 * 128)
