"""Sessions and their export. As in torch_npu, a failure is printed and never raised."""

import csv
import json
import multiprocessing
import os
import socket
import time
from enum import Enum
from pathlib import Path

from torch_npu import trace
from torch_npu.state import Process, setting

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level0 Level1 Level2 Level_none")
AiCMetrics = Enum("AiCMetrics", "PipeUtilization ArithmeticUtilization Memory AiCoreNone")
ExportType = Enum("ExportType", "Text Db")

_PIPES = {
    "AI_CORE": {"aic_mac": 0.8, "aic_mte2": 0.5},
    "AI_VECTOR_CORE": {"aiv_vec": 0.12, "aiv_mte2": 0.71, "aiv_mte3": 0.33},
}


def _log_error(message):
    print(f"{time.strftime('[%Y-%m-%d %H:%M:%S]')} [ERROR] [{os.getpid()}] profiler.py: {message}")


class _ExperimentalConfig:
    def __init__(
        self,
        profiler_level=ProfilerLevel.Level0,
        aic_metrics=AiCMetrics.PipeUtilization,
        export_type=ExportType.Text,
    ):
        assert profiler_level in ProfilerLevel
        assert aic_metrics in AiCMetrics
        self.shapes = profiler_level in (ProfilerLevel.Level1, ProfilerLevel.Level2)
        self.pipes = self.shapes and aic_metrics is AiCMetrics.PipeUtilization
        self.text = export_type in (ExportType.Text, [ExportType.Text])


def tensorboard_trace_handler(dir_name=None, worker_name=None, analyse_flag=True, async_mode=False):
    assert isinstance(dir_name, str), "anything else means the current folder"
    assert not analyse_flag, "the export forks, and changes this process's start method"
    return lambda session: Path(dir_name)


class profile:  # noqa: N801
    def __init__(self, *, activities=None, on_trace_ready=None, experimental_config=None):
        assert activities == [ProfilerActivity.NPU]
        assert Process.index is not None, "the profiler would open device 0"
        self._folder = on_trace_ready(self)
        self._config = experimental_config or _ExperimentalConfig()
        self._path = None

    def start(self):
        assert trace.launches is None, "another session is open"
        if os.environ.get("PROFILING_MODE") or os.environ.get("PROFILER_SAMPLECONFIG"):
            return
        self._path = (
            self._folder / f"{socket.gethostname()}_{os.getpid()}_{time.time_ns()}_ascend_pt"
        )
        self._path.mkdir()
        if setting("PROFILER") == "start":
            _log_error("Call start failed. Exception: aclprofStart, error code is 148046")
            return
        trace.launches = []
        if count := setting("SESSIONS"):
            with Path(count).open("a") as file:
                file.write("s")

    def stop(self):
        launches, trace.launches = trace.launches, None
        if Process.fault:
            _log_error(f"Call stop failed. Exception: {Process.fault}")
        elif launches is not None:
            (self._path / "PROF_000001").write_text(json.dumps([vars(self._config), launches]))


def analyse(profiler_path, max_process_number=1, export_type=None):
    assert isinstance(profiler_path, str)
    failure = setting("PROFILER")
    if multiprocessing.current_process().daemon:
        _log_error("The profiling data cannot be parsed during the daemon process")
        return
    if failure == "hang":
        time.sleep(3600)
    if failure == "no-msprof":
        _log_error(
            "Failed to export CANN Profiling data. Error msg: Export CANN Profiling data failed! "
            "'msprof' command not found!"
        )
        return
    for raw in Path(profiler_path).glob("*_ascend_pt/PROF_*"):
        config, launches = json.loads(raw.read_text())
        rows = [_row(each, config) for each in launches[failure == "late" :]]
        if rows and config["text"]:
            path = raw.with_name("ASCEND_PROFILER_OUTPUT") / "kernel_details.csv"
            path.parent.mkdir()
            with path.open("w", newline="") as file:
                # Nothing promises the order of the rows.
                csv.writer(file).writerows([rows[0], *(row.values() for row in reversed(rows))])
            if failure == "cut":
                os.truncate(path, path.stat().st_size - 30)


def _row(launch, config):
    untimed = setting("PROFILER") == "untimed" and launch["type"] != "Neg"
    row = {
        "Device_id": 0,
        "Name": launch["name"],
        "Type": launch["type"] if config["shapes"] else "N/A",
        "Accelerator Core": launch["core"] if config["shapes"] else "N/A",
        "Start Time(us)": "{}.{:03}\t".format(*divmod(launch["start_ns"], 1000)),
        "Duration(us)": "N/A" if untimed else f"{launch['us']:.3f}",
        "Wait Time(us)": "41.500",
        "Block Num": 40,
    }
    if config["shapes"]:
        row["Input Shapes"] = f'"{launch["shapes"]}"'
    for pipe in (pipe for of in _PIPES.values() for pipe in of) if config["pipes"] else ():
        share = _PIPES[launch["core"]].get(pipe, 0.0) if launch["core"] in _PIPES else "N/A"
        row[f"{pipe}_ratio"] = share
    return row
