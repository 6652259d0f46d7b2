"""What `farm lint` reports."""

from dataclasses import dataclass

from farm.cases.model import Case
from farm.enums import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    """The row would not pass."""
    WARNING = "warning"
    NOTE = "note"


class LintCheck(StrEnum):
    MALFORMED = "malformed"
    EXPECTED_ERROR = "expected-error"
    OUTPUT_SHAPE = "output-shape"
    SPLIT_SOCS = "split-socs"
    SURPLUS_ITEMS = "surplus-items"
    STRAY_TEXT = "stray-text"
    DUPLICATE = "duplicate"
    TESTS_NOTHING = "tests-nothing"
    PERF_AMONG_FUNC = "perf-among-func"
    NO_RULES = "no-rules"
    UNREACHED_CHECK = "unreached-check"

    @property
    def severity(self) -> Severity:
        if self in (
            LintCheck.MALFORMED,
            LintCheck.EXPECTED_ERROR,
            LintCheck.OUTPUT_SHAPE,
            LintCheck.SPLIT_SOCS,
        ):
            return Severity.ERROR
        return (
            Severity.NOTE
            if self in (LintCheck.NO_RULES, LintCheck.UNREACHED_CHECK)
            else Severity.WARNING
        )


@dataclass(frozen=True)
class LintIssue:
    case: Case
    """The row at fault. For an issue about an operator, it is the operator's first row."""
    fault: LintCheck
    message: str

    def as_record(self) -> dict[str, object]:
        return {
            "source_file": self.case.source.path,
            "source_line": self.case.line,
            "case_name": self.case.name,
            "op": self.case.op,
            "severity": self.fault.severity.value,
            "check": self.fault.value,
            "message": self.message,
        }
