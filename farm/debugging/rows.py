"""The variants of a stored case, which its format supplies."""

from typing import Any

from farm.cases.model import Case
from farm.errors import FarmError
from farm.formats.base import FORMATS
from farm.formats.variants import Variants
from farm.socs import Soc


def row_of(case: Case, soc: Soc) -> Variants[Any]:
    if variants := FORMATS[case.format].variants(case, soc):
        return variants
    raise FarmError("only a row of a case file that executes its operator can be shrunk or probed")
