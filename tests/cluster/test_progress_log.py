from hypothesis import given
from hypothesis import strategies as st

from farm.cluster import progress_log
from farm.outcome import Outcome, Status

OUTCOMES = [(f"a.csv:{number}", Outcome(Status.FAILED, f"case {number}")) for number in range(4)]
DATA = b"".join(
    progress_log.started(1.0) + progress_log.finished(*each) for each in OUTCOMES
) + progress_log.started(1.0)


@given(st.lists(st.integers(0, len(DATA))))
def test_reading_may_stop_at_any_byte(ends):
    reader, taken = progress_log.ProgressReader(), []
    for end in [*sorted(ends), len(DATA)]:
        taken += reader.take(DATA[reader.offset : end])
    assert taken == OUTCOMES
    assert reader.started_at is not None
