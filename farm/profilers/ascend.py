"""Kernel times from torch_npu's profiler.

Its calls log their failures and raise nothing, so a missing file is the only sign of one.
"""

import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch_npu import profiler

from farm.process.command import run_command
from farm.profilers.base import EXPORT_S, Launch, MarkedSession, NoProfile
from farm.profilers.kernel_details import MARKER_LENGTH, read_launches

_EXPORT = "import torch_npu.profiler.profiler as p, sys; p.analyse(sys.argv[1])"
"""It runs in a process of its own, because it forks, and can wait for a file without end."""


class NpuSession(MarkedSession):
    def __init__(
        self, device: str, synchronize: Callable[[], None], scratch: Path, *, pipes: bool
    ) -> None:
        super().__init__(synchronize)
        self._marker = torch.ones(MARKER_LENGTH, dtype=torch.float32, device=device)
        synchronize()
        # The folder also goes with a session that is never read.
        self._temporary = tempfile.TemporaryDirectory(prefix="profile-", dir=scratch)
        self._folder = Path(self._temporary.name)
        counters = profiler.AiCMetrics.PipeUtilization if pipes else profiler.AiCMetrics.AiCoreNone
        self._profile = profiler.profile(
            activities=[profiler.ProfilerActivity.NPU],
            on_trace_ready=profiler.tensorboard_trace_handler(
                str(self._folder), analyse_flag=False
            ),
            experimental_config=profiler._ExperimentalConfig(
                profiler_level=profiler.ProfilerLevel.Level1,
                aic_metrics=counters,
                export_type=profiler.ExportType.Text,
            ),
        )
        self._profile.start()

    def launch_marker(self) -> None:
        torch.neg(self._marker)

    def stop(self) -> None:
        self._profile.stop()

    def launches(self) -> list[Launch | None]:
        with self._temporary:
            return read_launches(self._exported())

    def _exported(self) -> Path:
        if not any(self._folder.iterdir()):
            raise NoProfile("it did not start, as happens under msprof or with PROFILING_MODE set")
        finished = run_command(
            [sys.executable, "-c", _EXPORT, self._folder], self._folder, EXPORT_S
        )
        if finished.code != 0:
            cause = finished.ending if finished.code is None else f"failed: {finished.last_line}"
            raise NoProfile(f"the export of its data {cause}")
        for path in self._folder.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"):
            return path
        logged = re.search(r"\[ERROR\].*?profiler\.py: (.{1,300})", finished.log)
        raise NoProfile("it wrote no kernel_details.csv" + (f": {logged[1]}" if logged else ""))
