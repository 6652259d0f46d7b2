"""Made-up answers of `ab` and `bisect`, stored without a build."""

from datetime import timedelta

from farm.store import experiments
from farm.store.experiments import BisectionRecord, Culprit
from tests.support.stores import FIRST_DAY

GOOD, GUILTY, BAD = "a1" * 20, "c3" * 20, "b2" * 20


def named(row, kind="status"):
    """The fields by which an experiment names a row."""
    return {"kind": kind} | {n: row[n] for n in ("case_name", "op", "case_id", "target_soc")}


def culprit(row, **fields):
    found = {"commit": GUILTY, "author": "Test Author", "subject": "Tile the loop"}
    return Culprit(**named(row) | found | {"change": "passed -> failed"} | fields)


def add_bisection(store, culprits, day=5, **fields):
    usual = {"id": f"bisect-{day}", "track": "default", "good": GOOD, "bad": BAD}
    started_at = FIRST_DAY + timedelta(days=day)
    record = BisectionRecord(started_at=started_at, culprits=culprits, **usual | fields)
    experiments.save(store, record)
    return record
