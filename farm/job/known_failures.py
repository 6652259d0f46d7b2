"""Failures that a team knows of, and has agreed to live with for a while."""

from contextlib import suppress
from datetime import date

from farm.cases.model import Case
from farm.cases.specs import DType
from farm.fields import SocName
from farm.job.selection import is_named, is_op
from farm.settings import Section
from farm.socs import Soc


class KnownFailure(Section):
    case: str
    """A name, a pattern with `*`, or a case id."""
    op: str | None = None
    soc: SocName | None = None
    dtype: str | None = None
    reason: str
    expires: date
    """The last day on which it holds."""

    @property
    def expired(self) -> bool:
        return date.today() > self.expires

    def covers(self, case: Case, target: Soc) -> bool:
        return (
            is_named(case, self.case)
            and (self.op is None or is_op(case, self.op))
            and self.soc in (None, target)
            and (self.dtype is None or _usual_name(self.dtype) == case.dtype)
        )


def _usual_name(dtype: str) -> str:
    with suppress(ValueError):
        return str(DType.named(dtype))
    return dtype
