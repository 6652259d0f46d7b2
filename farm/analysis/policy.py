"""How large, how sure and how recent a change must be for anyone to hear of it."""

from datetime import timedelta

SMALLEST_SLOWDOWN = 0.05

CONFIRM_DEVIATIONS = 4
"""How far above its level, in units of its noise, one result must lie to be measured again."""
PLAIN_SLOWDOWN = 0.65
"""Measured again even in a noisy series, unless the series often goes that high."""

CARD_DIFFERENCE = 0.1
"""By which two cards must disagree on a case for the slower one to be named."""

NOISE = {"npu": 0.02, "cuda": 0.02, "cpu": 0.12}
"""How much a latency is taken to move from run to run, until its history shows otherwise.

A CPU shares its cores, caches and memory bus with whatever else runs; a card is ours alone.
"""

DIFF_DEVIATIONS = 2.5
"""By how much of that noise the latencies of just two runs must differ."""

SLOW_HOST = 1.1
"""A CPU was slow if the farm's own fixed work took this many times as long as it usually does."""

MOST_SCATTER = 1.0
"""A CPU's samples whose quartiles lie further apart than this share of their median were
interrupted so often that the median says nothing."""

ERROR_RISE = 0.25
"""Of the earlier `error_ratio`."""
SMALLEST_ERROR_RISE = 0.005

FLAKY_EPISODES = 3
FLAKY_GAP = 10
"""A case is flaky once it has had that many short failures, each within this many runs."""
LASTING_FAILURE = 3
"""Runs in a row, after which even a flaky case is broken."""
FREQUENT_FAILURES, FREQUENT_WINDOW = 4, 6
"""A flaky case is also broken when it has failed that many of this many consecutive runs."""
LASTING_REPAIR = 3
"""The passes in a row after which a case that failed so often has recovered."""

LAPSE_TIME = timedelta(days=14)
LAPSE_RUNS = 10
"""A regression lapses when its case has gone unmeasured for both."""

BASELINE_POINTS = {"noisy": 20, "error": 5, "exact": 1}
"""How many results of a series outlive pruning, by its detector, so that creep still shows."""

GOOD_POINTS = 10
"""How many results from before a change it takes to show what was normal."""
