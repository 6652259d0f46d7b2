"""PagedAttention and SelfAttention. Importing their modules registers them."""

from farm.operators.attention import paged, self_attention

__all__ = ["paged", "self_attention"]
