"""SelfAttention, which is three operators under one name."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidatorFunctionWrapHandler, model_validator

from farm.operators.attention.cached import Cached
from farm.operators.attention.forms import (
    ALIBI,
    CAUSAL,
    COMPRESSED,
    DECODER,
    NORMAL,
    PACKED,
    PREFIX,
    SLOPED,
    WINDOW,
    WINDOW_COMPRESSED,
    Form,
)
from farm.operators.attention.packed import Packed
from farm.operators.attention.prefix import Prefix
from farm.operators.base import Example, operator
from farm.operators.nz import round_up


@operator
class SelfAttention(Form):
    """Validating its parameters gives the form that `calcType` selects."""

    @model_validator(mode="wrap")
    @classmethod
    def _select(cls, data: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        forms: dict[int, type[Form]] = {PACKED: Packed, PREFIX: Prefix}
        return forms.get(validate(data).calc_type, Cached).model_validate(data)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        size, heads = round_up(min(width, 128)), 2 * min(-(-width // 256), 16)
        tokens = min(rows, 2048)
        batch = -(-tokens // 128) + (tokens > 1)
        params = {"headNum": heads, "kvHeadNum": 2, "qkScale": round(size**-0.5, 4)}
        q, kv, each, square = (tokens, heads, size), (tokens, 2, size), (batch,), (128, 128)

        packed = {**params, "calcType": PACKED}
        yield Example("Causal", {**packed, "maskType": NORMAL}, [q, kv, kv, square, each])
        yield Example("Unmasked", packed, [q, kv, kv, each])
        yield Example("Alibi", {**packed, "maskType": ALIBI}, [q, kv, kv, (heads, *square), each])

        flat_q, flat, cache = (tokens, heads * size), (tokens, 2 * size), (2, batch, 256, 2 * size)
        rest = [cache, cache, (batch, 128, 256), each, each, (1,)]
        cached = {**params, "maskType": NORMAL, "qScale": 0.5}
        yield Example("Cached", cached, [flat_q, flat, flat, *rest])
        decoder = {**cached, "calcType": DECODER, "kvcacheCfg": 1}
        yield Example("Decoder", decoder, [(batch, heads * size), *rest])

        prefix = {**params, "calcType": PREFIX, "isTriuMask": 1, "kernelType": 1}
        blocks = [q, *[(2 * batch, 128, 2, size)] * 2, (batch, 2)]
        yield Example("Prefix", {**prefix, "maskType": CAUSAL}, [*blocks, each, each])

        yield Example("Compressed", {**packed, "maskType": COMPRESSED}, [q, kv, kv, square, each])
        window = {**packed, "maskType": WINDOW, "windowSize": 16}
        yield Example("Window", window, [q, kv, kv, square, each])
        yield Example("Latent", {**packed, "mlaVHeadSize": size // 2}, [q, kv, each])
        clamped = {**cached, "clampType": 1, "clampMin": -0.1, "clampMax": 0.1}
        yield Example("Clamped", clamped, [flat_q, flat, flat, *rest])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        decoder = {
            "headNum": 2,
            "calcType": DECODER,
            "maskType": WINDOW_COMPRESSED,
            "windowSize": 16,
        }
        yield Example("DecoderWithCompressedWindow", decoder, [])
        sloped = {"headNum": 2, "calcType": PACKED, "maskType": SLOPED[0], "kernelType": 1}
        shapes = [*[(16, 2, 32)] * 3, (256, 256), (1,)]
        yield Example("SlopesOfRankTwo", sloped, [*shapes, (1, 2)])
        yield Example("TooManySlopes", sloped, [*shapes, (3,)])
