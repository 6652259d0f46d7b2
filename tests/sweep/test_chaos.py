from benchmarks.chaos import lost_alerts, short_form


def test_kills_and_a_damaged_journal_change_no_result():
    damage = short_form()
    assert damage.kills == {"executor": 4, "node": 1, "starting driver": 1, "journal": 1}
    assert (damage.lost, damage.doubled, damage.wrongly_blamed) == (0, 0, 0)


def test_a_driver_that_is_killed_while_it_confirms_a_slowdown_still_alerts():
    assert lost_alerts(nights=1) == 0
