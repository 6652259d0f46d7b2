"""JUnit XML, for a CI server: a suite for each operator and SoC, a test for each result."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from farm.analysis.report import Report, RowVerdict
from farm.outcome import BLAMED
from farm.reporting.results import results
from farm.reporting.xml_text import xml_text
from farm.store.schema import Record

_SERIES = ("case_id", "soc", "target_soc", "provider")
_PROPERTIES = ("case_id", "error_ratio", "latency_us", "speedup", "cycles", "flaky")


def write(report: Report, path: Path) -> None:
    run = report.run
    root = add(None, "testsuites", name=f"npu-farm {run.run_id}")
    regressions = {tuple(each[name] for name in _SERIES): each for each in report.regressions}
    suites: dict[str, list[Record]] = defaultdict(list)
    for record in results(report, "log"):
        suites[_suite_name(record)].append(record)
    for name, records in suites.items():
        suite = add(root, "testsuite", name=name, timestamp=f"{run.started_at:%Y-%m-%dT%H:%M:%S}")
        titles = numbered(record["case_name"] or record["row_id"] for record in records)
        for title, record in zip(titles, records, strict=True):
            verdict = report.row_verdict(record["status"], record["known_failure"])
            regression = regressions.get(tuple(record[name] for name in _SERIES))
            _add_test(suite, title, record, verdict, regression)
    # A CI server that saw only the rows could show green.
    a_row_fails = any(element.tag in ("failure", "error") for element in root.iter())
    if problems := "; ".join(report.problems_of_the_sweep if a_row_fails else report.problems):
        suite = add(root, "testsuite", name="farm")
        add(add(suite, "testcase", classname="farm", name="sweep"), "error", message=problems)
    save(root, path)


def save(root: Element, path: Path) -> None:
    """Adds the totals, and writes the file."""
    for element in (root, *root):
        _add_totals(element)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _suite_name(record: Record) -> str:
    soc, target = record["soc"], record["target_soc"]
    where = soc if target in (soc, None) else f"{soc}-for-{target}"
    return f"{where}.{record['op'] or 'unknown'}"


def numbered(names: Iterable[str]) -> list[str]:
    """CI servers merge tests of one name, which could hide a failure, so repeats are numbered."""
    titles: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for name in names:
        title = name
        while title in titles:
            seen[name] += 1
            title = f"{name} [{seen[name] + 1}]"
        titles[title] = None
    return list(titles)


def _add_test(
    suite: Element, title: str, record: Record, verdict: RowVerdict, regression: Record | None
) -> None:
    test = add(
        suite,
        "testcase",
        classname=suite.get("name"),
        name=title,
        time=f"{record['duration_s'] or 0:.6f}",
        file=record["source_file"],
        line=record["source_line"],
    )
    properties = add(test, "properties")
    for name in _PROPERTIES:
        if record[name] is not None:
            add(properties, "property", name=name, value=record[name])
    status = record["status"]
    if verdict is RowVerdict.PASSED and not regression:
        return
    message = f"{status}: {record['reason']}" if record["reason"] else status
    if regression and verdict is not RowVerdict.FAILS_THE_RUN:
        message = f"{regression['kind']} regression: {regression['change']}"
        add(test, "failure", message=message, type="regression")
    elif verdict is RowVerdict.KNOWN_FAILURE:
        add(test, "skipped", message=f"known failure ({record['known_failure']}); {message}")
    elif verdict is RowVerdict.NOT_RUN:
        add(test, "skipped", message=message)
    else:
        problem = add(
            test, "failure" if status in BLAMED else "error", message=message, type=status
        )
        problem.text = xml_text(f"{message}\nfarm explain {record['case_id']}")
    if record["log"]:
        add(test, "system-out").text = xml_text(record["log"])


def _add_totals(element: Element) -> None:
    counts = Counter(child.tag for child in element.iter())
    seconds = sum(float(test.get("time", 0)) for test in element.iter("testcase"))
    element.attrib.update(
        tests=str(counts["testcase"]),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
        time=f"{seconds:.3f}",
    )


def add(parent: Element | None, tag: str, **attributes: object) -> Element:
    texts = {key: xml_text(str(value)) for key, value in attributes.items() if value is not None}
    return Element(tag, texts) if parent is None else SubElement(parent, tag, texts)
