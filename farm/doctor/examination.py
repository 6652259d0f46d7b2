"""Running the checks in a child process, and going on in a new one when it dies or hangs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from farm.devices.base import Card
from farm.devices.npu import Npu
from farm.doctor.result import CheckResult, CheckStatus
from farm.doctor.software import check_software
from farm.errors import FarmError, Unsupported
from farm.process.worker import Worker, WorkerEnded

_CHECKS_MODULE = "farm.doctor.checks"


def examine(card_id: int | None, timeout_s: float) -> Iterator[CheckResult]:
    """Runs the checks on that card, or on the first one."""
    yield check_software()
    assumption = "The driver lists the cards, and torch_npu is installed"
    try:
        cards = Npu.discover()
    except FarmError as error:
        yield CheckResult("cards", assumption, CheckStatus.FAILED, str(error))
        return
    if card_id is not None and card_id not in (ids := [card.id for card in cards]):
        raise FarmError(f"no card has the id {card_id}; there are {', '.join(map(str, ids))}")
    yield CheckResult("cards", assumption, CheckStatus.OK, "; ".join(map(_described, cards)))

    card = str(cards[0].id if card_id is None else card_id)
    with closing(Worker([_CHECKS_MODULE], {Npu.visibility_variable: card})) as worker:
        yield from _run_checks(worker, timeout_s)


def _described(card: Card) -> str:
    return " ".join(filter(None, [f"{card.id}:", card.name, card.health]))


def _run_checks(worker: Worker, timeout_s: float) -> Iterator[CheckResult]:
    try:
        checks = worker.call(_list_checks, timeout=timeout_s)
    except WorkerEnded as ended:
        found, log = f"the process {ended}", worker.take_log()
        yield CheckResult("torch", "torch can be imported", CheckStatus.FAILED, found, log)
        return
    passed = set()
    for name, assumption, needs in checks:
        result = CheckResult(name, assumption, CheckStatus.SKIPPED, f"needs {needs}")
        if needs is None or needs in passed:
            try:
                status, found = worker.call(_run_check, name, timeout=timeout_s)
            except WorkerEnded as ended:
                status, found = CheckStatus.FAILED, f"the process {ended}"
            except FarmError as error:
                status, found = CheckStatus.FAILED, str(error)
            result = replace(result, verdict=status, found=found, log=worker.take_log())
        if result.verdict is CheckStatus.OK:
            passed.add(name)
        elif result.verdict is CheckStatus.FAILED:
            worker.end_child()  # After a failure, the device's context cannot be trusted.
        yield result


def _list_checks() -> list[tuple[str, str, str | None]]:
    from farm.doctor.checks import CHECKS

    return [(check.name, check.assumption, check.needs or None) for check in CHECKS]


def _run_check(name: str) -> tuple[CheckStatus, str]:
    from farm.doctor.checks import CHECKS

    try:
        return CheckStatus.OK, next(check for check in CHECKS if check.name == name).run()
    except Unsupported as error:
        return CheckStatus.SKIPPED, str(error)
