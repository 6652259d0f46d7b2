"""What SelfAttention's three forms share: its parameters, their checks, and the masks' rules."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farm.cases.specs import DType, Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.attention import masks
from farm.operators.attention.common import BNSD, INT8_CACHE, LOG_N, Attention, Specs, Tensors
from farm.operators.checks import DIM, DTYPE, PARAM, SIZE, require, require_shapes
from farm.operators.signature import BF16, F16, F32
from farm.socs import Soc

DECODER, PACKED, PREFIX = 2, 3, 4
NONE, NORMAL, ALIBI, COMPRESSED = range(4)
SLOPED = (4, 5, 6)
"""Compressed alibi masks: plain, with square roots, and aligned to the left."""
WINDOW, WINDOW_COMPRESSED, CAUSAL = 7, 8, 9
HIGH_PRECISION = 1


class Form(Attention):
    q_scale: float = 1.0
    kvcache_cfg: int = 0
    clamp_type: int = 0
    clamp_min: float = 0.0
    clamp_max: float = 0.0
    kernel_type: int = 0
    cache_type: int = 0
    is_triu_mask: int = 0
    window_size: int = 0

    @property
    def masked(self) -> bool:
        """A mask is among the inputs."""
        implied = (self.calc_type, self.mask_type) == (DECODER, WINDOW)
        return self.mask_type not in (NONE, CAUSAL) and not implied

    @property
    def window(self) -> int:
        return self.window_size

    def check_params(self) -> None:
        super().check_params()
        require(self.kvcache_cfg in (0, 1), PARAM, "kvcacheCfg is 0 or 1")
        require(self.quant_type != INT8_CACHE, PARAM, "quantType is not 1")
        require(self.mask_type or self.is_triu_mask != 1, PARAM, "isTriuMask needs a mask")
        if self.calc_type != PACKED:
            require(not (self.all_int8 or self.latent), PARAM, "int8 and MLA need calcType 3")
        windowed = self.mask_type in (WINDOW, WINDOW_COMPRESSED)
        paired = self.window_size > 0 if windowed else self.window_size == 0
        require(paired, PARAM, "windowSize is positive with masks 7 and 8, and else 0")
        if windowed:
            extras = (self.batch_run_status_enable, self.kernel_type, self.clamp_type)
            plain = not any((*extras, self.quant_type, self.scale_type, self.input_layout))
            require(plain, PARAM, "a sliding window excludes every other option but MLA")
        else:
            require(self.cache_type != 1, PARAM, "cacheType 1 needs a sliding window")
        self._check_soc()

    def _check_soc(self) -> None:
        if self.soc is Soc.ASCEND_910B:
            return
        plain = not self.clamp_type and self.mask_type != SLOPED[2] and self.calc_type != PREFIX
        require(plain, PARAM, "clamping, mask 6 and calcType 4 need a 910B")
        if self.soc in (Soc.ASCEND_950, Soc.ASCEND_910A):
            require(self.calc_type == PACKED, PARAM, "a 950 or a 910A has only calcType 3")
            require(0 <= self.mask_type <= COMPRESSED, PARAM, "a 950 or a 910A has masks 0 to 3")
            plain = not (self.scale_type or self.input_layout or self.cache_type)
            require(plain, PARAM, "a 950 or a 910A needs scaleType, inputLayout and cacheType 0")

    def check_log_n(self, log_n: TensorSpec) -> None:
        require(log_n.rank == 1, DIM, "logN has rank 1")
        require(self.calc_type in (DECODER, PACKED), PARAM, "logN needs calcType 2 or 3")
        if self.soc is Soc.ASCEND_910B and self.calc_type == PACKED:
            precise = self.kernel_type == HIGH_PRECISION
            require(precise, PARAM, "logN with calcType 3 needs kernelType 1")
        due = F16 if self.fractal else F32
        require(log_n.dtype is due, DTYPE, "logN is float on a 910B, and elsewhere float16")

    def head_size(self, spec: TensorSpec, *, merged: bool) -> int:
        """Returns the head size of keys or values, whose last axis may hold all their heads."""
        if not merged:
            return spec.shape[-1]
        size, rest = divmod(spec.shape[-1], self.kv_heads)
        require(rest == 0, DIM, "kvHeadNum divides the width of the keys and values")
        return size

    def check_head_sizes(self, keys: int, values: int) -> None:
        if self.mask_type in SLOPED:
            require(max(keys, values) <= 128, DIM, "masks 4 to 6 need a head size of at most 128")
        if self.fractal:
            fits = keys == values <= 256 and keys % 16 == 0
            require(fits, DIM, "in NZ, keys and values have one head size: 16, 32, ... 256")
            return
        uneven = keys != values and not self.latent
        int8 = self.quant_type and not self.latent
        if (self.window_size and not uneven) or self.scale_type == LOG_N or int8:
            fits = keys == values <= 256
            require(fits, DIM, "in this mode, keys and values have one head size, at most 256")
        elif uneven:
            require(max(keys, values) <= 1024, DIM, "unequal head sizes are at most 1024")
        else:
            require(keys <= 576, DIM, "the head size is at most 576")

    def check_window_mask(self, specs: Specs) -> None:
        if not self.window_size or not self.masked:
            return
        shape = specs["mask"].shape
        require(len(shape) == (4 if self.fractal else 2), DIM, "a window's mask is one matrix")
        if self.mask_type == WINDOW_COMPRESSED:
            require(shape == self._stored(512), DIM, "mask 8 is 512 by 512")

    def check_prefill_mask(self, mask: TensorSpec) -> None:
        if self.mask_type == COMPRESSED:
            due = self._stored(2048 if self.soc is Soc.ASCEND_950 else 128)
            require(mask.rank == len(due), SIZE, "mask 3 is one matrix")
            require(mask.shape == due, DIM, "mask 3 is 128 by 128, or on a 950 2048 by 2048")
        elif self.mask_type not in SLOPED:
            require(self.fractal or 2 <= mask.rank <= 4, SIZE, "the mask has rank 2 to 4")
        elif self.fractal:
            require(mask.rank == 4, SIZE, "in NZ, masks 4 and 5 have rank 4")
            require(mask.shape[3] == 16, DIM, "an NZ mask has strips of 16")
        else:
            precise = mask.dtype is BF16 or self.kernel_type != 0
            require(precise, PARAM, "masks 4 to 6 in float16 need kernelType 1")
            require(mask.rank != 4, SIZE, "masks 4 to 6 have rank 2 or 3")
            require(mask.rank != 2 or mask.shape == (256, 256), DIM, "masks 4 to 6 are 256 by 256")
            if mask.rank == 3:
                require(self.mask_type != SLOPED[2], DIM, "mask 6 has rank 2")
                by_head = mask.shape[0] == self.head_num or mask.shape[2] == 128
                require(by_head, DIM, "masks 4 and 5 of rank 3 are [heads, length, 128]")

    def _stored(self, side: int) -> Shape:
        return (1, side // 16, side, 16) if self.fractal else (side, side)

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        if self.input_layout != BNSD:
            require_shapes(outputs, inferred)

    def layout(self, dtype: DType | torch.dtype) -> masks.MaskLayout:
        """Kernels that keep their scores in float32 take a mask of flags."""
        additive = self.mask_type == ALIBI or dtype in (F16, torch.float16)
        return masks.MaskLayout(self.head_num, self.mask_type == ALIBI, self.fractal, not additive)

    def causal_mask(self, spec: TensorSpec) -> Tensor:
        return self.layout(spec.dtype).make(
            spec, lambda shape: masks.future(shape, self.window_size)
        )

    @property
    def _missing(self) -> str | None:
        """Returns the first mode in use whose maths the farm lacks."""
        cached = self.calc_type != PACKED
        modes = {
            "int8 queries (quantType 2 and 3)": self.all_int8,
            "a compressed alibi mask (maskType 4 to 6)": self.mask_type in SLOPED,
            "the layout BNSD": self.input_layout == BNSD,
            "logN in a prefill": self.scale_type == LOG_N and not cached,
            "batchRunStatus": self.batch_run_status_enable and cached,
            "a sliding-window cache (cacheType 1)": self.cache_type and cached,
        }
        return next((mode for mode, used in modes.items() if used), None)

    def check_values(self, *inputs: Tensor) -> None:
        if not self._missing:
            self.check_sequences(self.named(inputs))

    def compute(self, *inputs: Tensor) -> list[Tensor]:
        if self._missing:
            raise Unsupported(f"SelfAttention with {self._missing}")
        return [self.attention(self.named(inputs))]

    def check_sequences(self, tensors: Tensors) -> None:
        raise NotImplementedError

    def attention(self, tensors: Tensors) -> Tensor:
        raise NotImplementedError
