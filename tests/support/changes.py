"""What `farm regressions` says of a store."""

import numpy as np

from tests.support.stores import records


def around(level, runs, noise=0.01, seed=0):
    return (level * np.random.default_rng(seed).normal(1, noise, runs)).tolist()


def changes(store, *fields, flags=("--all",)):
    found = records(store, "regressions", *flags)
    return [tuple(change[field] for field in fields) for change in found]


def still_open(store):
    return changes(store, "kind", "case_name", flags=())
