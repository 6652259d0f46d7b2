"""Case ids. Stored history and generated inputs depend on every byte that is hashed here."""

import hashlib
import json
from typing import Any


def case_id(*what_it_computes: Any) -> str:
    """Returns the id of anything JSON can hold.

    Key order and `2.0` against `2` make no difference.
    """
    text = json.dumps(canonical(what_it_computes), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def canonical(value: Any) -> Any:
    """Returns `value` with every whole float as an int."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return value
