"""Making sure that a sweep tests the functions that its plugins give."""

import pkgutil
from collections.abc import Collection

from farm.errors import FarmError
from farm.operators.base import OPERATORS
from farm.providers import plugins
from farm.settings import Settings
from farm.spelling import differs_only_in_style, is_near_miss


def default_provider(settings: Settings, added: Collection[str]) -> str:
    """Returns the provider to test in a job that names none. `added` are the plugins' own."""
    offered = sorted(set(added) - {settings.baseline, settings.third_party})
    if len(offered) > 1:
        raise FarmError(
            f"the plugins have the providers {', '.join(offered)}; choose one with --provider"
        )
    return offered[0] if offered else settings.provider


def check_operator_names(settings: Settings, swept: Collection[str]) -> None:
    """Raises FarmError if a plugin's function would go unused because its name is misspelt."""
    registered = {
        f"provider {name} implements": plugins.IMPLEMENTATIONS.get(name, {})
        for name in settings.providers
    }
    registered["a plugin has a reference for"] = plugins.REFERENCES
    for who, functions in registered.items():
        for name in sorted(functions.keys() - swept):
            for op in sorted(set(swept) - functions.keys()):
                if _is_misspelling(name, op):
                    raise FarmError(f"{who} {name}, which no row has; did you mean {op}?")


def _is_misspelling(name: str, op: str) -> bool:
    """Many real operators are one letter apart, so that counts only where the names are known."""
    stems = [each.casefold().removesuffix("operation") for each in (name, op)]
    if not (is_near_miss(name, op) or is_near_miss(*stems)) or _is_built_in(name):
        return False
    if differs_only_in_style(*stems):
        return True
    is_variant = stems[0] == f"{stems[1]}v"  # As AllGatherV, which the farm lacks, is of AllGather.
    is_taught = op in plugins.REFERENCES and name not in plugins.REFERENCES
    return not is_variant and (_is_built_in(op) or is_taught)


def _is_built_in(name: str) -> bool:
    if not name.startswith("torch."):
        return OPERATORS.find(name) is not None
    try:
        pkgutil.resolve_name(f"torch:{name.removeprefix('torch.')}")
    except (AttributeError, ValueError):
        return False
    return True
