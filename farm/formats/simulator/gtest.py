"""Listing and running the cases of a GoogleTest program.

Verdicts come from its JSON report, which a test's own output cannot break up or imitate.
"""

import json
import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.execution.building.failures import Stopped, complaint
from farm.outcome import Outcome, Status
from farm.process.command import Finished, run_command

_LISTING_S = 120


@dataclass(frozen=True)
class Program:
    path: Path
    env: Mapping[str, str]

    def listed(self, pattern: str) -> list[str]:
        """Returns the `Suite.case` names that a filter selects, disabled ones too."""
        finished, tests = self._start(_LISTING_S, pattern, "--gtest_list_tests")
        if finished.code != 0 or tests is None:
            cause = complaint(finished.log) or finished.log.strip().rpartition("\n")[2][:300]
            reason = f"{self.path.name} {finished.ending} when asked for its cases: {cause}"
            raise Stopped(Status.FAILED, reason, finished.log)
        return list(tests)

    def run(self, name: str, timeout: float) -> Outcome:
        finished, tests = self._start(timeout, name)
        status, reason = _verdict(name, finished, tests)
        return Outcome(status, reason, judged_by="provider", log=finished.log)

    def _start(
        self, timeout: float, pattern: str, *flags: str
    ) -> tuple[Finished, dict[str, Any] | None]:
        report = self.path.with_name("gtest-report.json")
        report.unlink(missing_ok=True)
        command = [str(self.path), f"--gtest_filter={pattern}", f"--gtest_output=json:{report}"]
        # Variables such as GTEST_SHARD_INDEX would silently leave cases out.
        env = {name: value for name, value in self.env.items() if not name.startswith("GTEST_")}
        finished = run_command([*command, *flags], self.path.parent, timeout, env)
        return finished, _read_report(report)


def is_disabled(name: str) -> bool:
    return bool(re.search(r"(^|[./])DISABLED_", name))


def _read_report(path: Path) -> dict[str, Any] | None:
    try:
        suites = json.loads(path.read_text(errors="replace"), strict=False)["testsuites"]
    except (FileNotFoundError, ValueError):
        return None
    return {
        f"{suite['name']}.{test['name']}": test for suite in suites for test in suite["testsuite"]
    }


def _verdict(
    name: str, finished: Finished, tests: Mapping[str, Any] | None
) -> tuple[Status, str | None]:
    if finished.code is None:
        return Status.TIMEOUT, f"it hung, and {finished.ending}"
    if tests is None:
        killed = " (out of memory?)" if finished.code == -signal.SIGKILL else ""
        return Status.CRASHED, f"it {finished.ending}{killed} before it gave a result"
    if name not in tests:
        return Status.ERROR, f"the program has no case {name}"
    test = tests[name]
    if failures := test.get("failures"):
        text = " ".join(failures[0]["failure"].split())
        return Status.FAILED, "wrong result: " + re.sub(r"^/\S*/", "", text)[:400]
    if finished.code < 0:
        return Status.CRASHED, f"it {finished.ending} after the case had ended"
    if finished.code:
        return Status.FAILED, f"it {finished.ending}, for a failure outside the case itself"
    if test["status"] != "RUN":
        return Status.SKIPPED, "the case is disabled"
    if test.get("result") == "SKIPPED":
        return Status.SKIPPED, "the case skipped itself"
    return Status.PASSED, None
