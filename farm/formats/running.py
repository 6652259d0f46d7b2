"""Running a case of any format in this process."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from farm.cases.model import Case, Kind
from farm.devices.base import DEVICES, Device
from farm.execution import process_state
from farm.execution.blame import outcome_of_exception
from farm.execution.context import Context
from farm.execution.opening import new_context
from farm.execution.user_code import UserFile
from farm.formats.base import FORMATS
from farm.operators.base import OPERATORS
from farm.outcome import Outcome
from farm.process.forks import ending_forked_children
from farm.process.libraries import LoadedLibraries
from farm.settings import Settings
from farm.socs import Soc


def open_context(kind: str, settings: Settings, soc: Soc, plugins: Sequence[Path] = ()) -> Context:
    return configure(DEVICES[kind](), settings, soc, plugins)


def configure(
    device: Device,
    settings: Settings,
    soc: Soc,
    plugins: Sequence[Path],
    *,
    choose_provider: bool = False,
) -> Context:
    """Makes this process ready for cases. Raises FarmError for a setting that cannot be met."""
    OPERATORS.names()  # Their modules keep torch's functions, which a plugin may replace.
    process_state.before_plugins()
    libraries = LoadedLibraries()
    context = new_context(
        device,
        settings,
        soc,
        list(map(UserFile, plugins)),
        lambda path: any(each.owns_plugin(path) for each in FORMATS.values()),
        choose_provider=choose_provider,
    )
    context.libraries = libraries
    for each in FORMATS.values():
        each.open(context)
    return context


def run_case(case: Case, context: Context) -> Outcome:
    """Whatever the case raises becomes its outcome."""
    start, context.card_use.seconds = time.perf_counter(), 0
    try:
        with _apart_from_users_code(context), ending_forked_children():
            outcome = FORMATS[case.format].run(case, context)
    except (Exception, SystemExit) as error:
        outcome = outcome_of_exception(error, case, context.device)
    if origin := context.origin(case.op):
        outcome = replace(outcome, details=outcome.details | origin)
    if case.kind is Kind.PERF and not context.kernel_timer.is_shared:
        [outcome] = context.kernel_timer.finish([outcome])
    poisoned = outcome.poisoned or context.device.spent
    seconds = time.perf_counter() - start
    libraries = context.libraries.hashes() if context.libraries else {}
    return replace(
        outcome,
        duration_s=seconds,
        device_s=seconds if case.isolated else context.card_use.seconds,
        poisoned=poisoned,
        libraries=libraries,
    )


def _apart_from_users_code(context: Context) -> AbstractContextManager[None]:
    """Watching the process takes time, which a sweep of torch alone can save."""
    settings = context.settings
    if context.plugins or settings.allow_packages or settings.providers != ["torch"]:
        return process_state.without_users_changes()
    return nullcontext()
