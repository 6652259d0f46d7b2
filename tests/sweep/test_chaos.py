from benchmarks.chaos import short_form


def test_killing_executors_a_node_and_the_driver_changes_no_result():
    damage = short_form()
    assert damage.kills == {"executor": 4, "node": 1, "driver": 1}
    assert (damage.lost, damage.doubled, damage.wrongly_blamed) == (0, 0, 0)
