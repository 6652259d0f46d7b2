"""Running the checks in a child process, and going on in a new one when it dies or hangs."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from farm.devices.base import Card
from farm.devices.npu import Npu
from farm.doctor.finding import Finding, Verdict
from farm.errors import FarmError, Unsupported, describe, describe_exit

_LOG_CHARACTERS = 8000
_START_S = 120
"""For importing torch, which can be slow on a network disk."""
_START = Finding("torch", "torch can be imported", Verdict.FAILED, "")


def examine(card_id: int | None, timeout_s: float) -> Iterator[Finding]:
    """On that card, or on the first."""
    assumption = "The driver lists the cards, and torch_npu is installed"
    try:
        cards = Npu.discover()
    except FarmError as error:
        yield Finding("cards", assumption, Verdict.FAILED, str(error))
        return
    if card_id is not None and card_id not in (ids := [card.id for card in cards]):
        raise FarmError(f"no card has the id {card_id}; there are {', '.join(map(str, ids))}")
    yield Finding("cards", assumption, Verdict.OK, "; ".join(map(_described, cards)))

    verdicts: dict[str, Verdict] = {}
    with tempfile.NamedTemporaryFile(prefix="farm-doctor-") as log:
        finished = False
        while not finished and _START.check not in verdicts:
            child = _Child(cards[0].id if card_id is None else card_id, verdicts, Path(log.name))
            for finding in child.findings(timeout_s):
                verdicts[finding.check] = finding.verdict
                yield finding
            finished = child.finished


def _described(card: Card) -> str:
    return " ".join(filter(None, [f"{card.id}:", card.name, card.health]))


class _Child:
    """It announces each check as a failure, which stands if nothing follows."""

    def __init__(self, card_id: int, verdicts: dict[str, Verdict], log: Path) -> None:
        self.finished = False
        self._log = log
        spawning = multiprocessing.get_context("spawn")
        self._pipe, its_end = spawning.Pipe(duplex=False)
        self._process: BaseProcess = spawning.Process(
            target=_serve, args=(card_id, verdicts, log, its_end), daemon=True
        )
        self._process.start()
        its_end.close()

    def findings(self, timeout_s: float) -> Iterator[Finding]:
        """Up to the first failure, after which the device's context is not to be trusted."""
        current = _START
        try:
            while announced := self._next(_START_S if current is _START else timeout_s):
                current = announced
                finding = self._next(timeout_s)
                assert finding
                yield replace(finding, log=self._printed())
                if finding.verdict is Verdict.FAILED:
                    return
            self.finished = True
        except (EOFError, TimeoutError) as error:
            yield replace(current, found=str(error) or self._ending(), log=self._printed())
        finally:
            self._process.kill()
            self._process.join(10)

    def _next(self, timeout_s: float) -> Finding | None:
        if not self._pipe.poll(timeout_s):
            assert self._process.pid
            os.kill(self._process.pid, signal.SIGABRT)  # Which prints its stack.
            self._process.join(2)
            raise TimeoutError(f"no answer in {timeout_s:g} s")
        finding: Finding | None = self._pipe.recv()
        return finding

    def _ending(self) -> str:
        self._process.join(10)
        return f"the process {describe_exit(self._process.exitcode or 0)}"

    def _printed(self) -> str:
        with self._log.open("r+", errors="replace") as file:
            text = file.read()
            file.truncate(0)
        return text[-_LOG_CHARACTERS:].strip()


def _serve(card_id: int, verdicts: dict[str, Verdict], log: Path, pipe: Connection) -> None:
    os.environ[Npu.visibility_variable] = str(card_id)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    faulthandler.enable(descriptor, all_threads=False)
    from farm.doctor.checks import CHECKS

    for check in (check for check in CHECKS if check.name not in verdicts):
        pipe.send(announced := Finding(check.name, check.assumption, Verdict.FAILED, ""))
        try:
            if check.needs and verdicts[check.needs] is not Verdict.OK:
                raise Unsupported(f"needs {check.needs}")
            verdict, found = Verdict.OK, check.run()
        except Unsupported as error:
            verdict, found = Verdict.SKIPPED, str(error)
        except FarmError as error:
            verdict, found = Verdict.FAILED, str(error)
        except Exception as error:
            traceback.print_exc()
            verdict, found = Verdict.FAILED, describe(error)
        verdicts[check.name] = verdict
        sys.stdout.flush()
        pipe.send(replace(announced, verdict=verdict, found=found))
    pipe.send(None)
