"""Runs Otava or asv, with their defaults, in their own environment: series in, changes out."""

import json
import sys
import time


def otava():
    from otava.series import AnalysisOptions, Metric, Series

    def detect(values):
        times = list(range(len(values)))
        series = Series("series", None, times, {"latency": Metric(-1)}, {"latency": values}, {})
        return [int(p.index) for p in series.analyze(AnalysisOptions()).change_points["latency"]]

    return detect


def asv():
    from asv.step_detect import detect_steps

    return lambda values: [int(level[0]) for level in detect_steps(values)[1:]]


if __name__ == "__main__":
    detect = {"Otava": otava, "asv": asv}[sys.argv[1]]()
    series = json.load(sys.stdin)
    start = time.perf_counter()
    found = [detect(values) for values in series]
    json.dump([found, time.perf_counter() - start], sys.stdout)
