from hypothesis import given
from hypothesis import strategies as st

from farm.cluster import spool
from farm.outcome import Outcome, Status

OUTCOMES = [Outcome(Status.FAILED, f"case {number}") for number in range(4)]
DATA = b"".join(spool.started() + spool.finished(each) for each in OUTCOMES) + spool.started()


@given(st.lists(st.integers(0, len(DATA))))
def test_reading_may_stop_at_any_byte(ends):
    reader, taken = spool.Reader(), []
    for end in [*sorted(ends), len(DATA)]:
        taken += reader.take(DATA[reader.offset : end])
    assert taken == OUTCOMES
    assert reader.started_at is not None
