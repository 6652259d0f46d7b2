import asyncio
import random
from collections import Counter

import pytest

from farm.cluster import sharing
from farm.cluster.nodes import Node
from farm.cluster.shares import PATIENCE_S, TURN_S, Demand, SweepNotice, Turns, divide

SINGLES, GANG = Demand(1, 8), Demand(8, 8)


def notice(key, demand, priority=0, position=1, sites=("n",)):
    return SweepNotice(key, key, priority, position, False, False, dict.fromkeys(sites, demand))


@pytest.mark.parametrize(
    ("first", "second", "priority", "expected"),
    [
        (SINGLES, SINGLES, 1, {"b": 8}),
        (SINGLES, Demand(1, 3), 1, {"a": 5, "b": 3}),
        (SINGLES, SINGLES, 0, {"a": 4, "b": 4}),
        (SINGLES, Demand(1, 2), 0, {"a": 6, "b": 2}),
        (GANG, GANG, 0, {"a": 8}),
        (GANG, Demand(1, 1), 1, {"b": 1}),
        (Demand(3, 8), SINGLES, 0, {"a": 3, "b": 5}),
        (Demand(1, 0, held=8), Demand(1, 2), -1, {"a": 6, "b": 2}),
        (Demand(1, 7, held=8, unusable=1), SINGLES, 1, {"b": 7}),
        (Demand(1, 7, held=8, unusable=1), GANG, 1, {"a": 7}),
    ],
)
def test_eight_cards_are_divided_by_priority_and_then_evenly(first, second, priority, expected):
    notices = [notice("a", first), notice("b", second, priority, position=2)]
    assert divide({"n": 8}, notices)["n"] == divide({"n": 8}, notices[::-1])["n"] == expected


def test_equal_sweeps_of_gangs_get_a_node_each():
    notices = [notice(key, GANG, sites="mn") for key in "ab"]
    assert divide({"m": 8, "n": 8}, notices) == {"m": {"a": 8}, "n": {"b": 8}}


def test_idle_cards_on_one_node_do_not_cost_a_sweep_its_turn_on_another():
    first = SweepNotice("a", "a", 0, 1, True, False, {"m": Demand(1, 0, held=8), "n": GANG})
    assert divide({"m": 8, "n": 8}, [first, notice("b", GANG, position=2)])["n"] == {"a": 8}


def waits(sweeps, devices, seconds, step=10):
    """Runs endless sweeps on a simulated clock. Returns each one's longest wait, and its total."""
    turns = {key: Turns(priority) for key, (priority, _) in sweeps.items()}
    notices, held = {}, Counter()
    waiting, longest, total = Counter(), Counter(), Counter()
    for _ in range(0, seconds, step):
        for key, (priority, demands) in sweeps.items():
            own, others = turns[key], [each for each in notices.values() if each.key != key]
            own.advance(step, others, running=bool(held[key]), idle=not held[key])
            notices[key] = SweepNotice(
                key, key, priority, own.position, not held[key], own.overdue, demands
            )
        shares = divide(devices, list(notices.values()))
        for site, share in shares.items():
            assert share.total() <= devices[site]
            assert all(count >= sweeps[key][1][site].least for key, count in share.items())
        held = sum(shares.values(), Counter())
        for key in sweeps:
            waiting[key] = 0 if held[key] else waiting[key] + step
            longest[key] = max(longest[key], waiting[key])
            total[key] += 0 if held[key] else step
    return longest, total


def test_equal_sweeps_that_do_not_fit_together_take_turns():
    sweeps = {"a": (0, {"n": GANG}), "b": (0, {"n": SINGLES}), "c": (0, {"n": GANG})}
    longest, _ = waits(sweeps, {"n": 8}, 3600)
    assert 0 < max(longest.values()) <= 2 * TURN_S + 20


def test_a_low_priority_gets_a_turn_and_the_high_one_keeps_most_of_the_time():
    longest, total = waits({"low": (0, {"n": GANG}), "high": (9, {"n": SINGLES})}, {"n": 8}, 7200)
    assert longest["low"] <= PATIENCE_S
    assert longest["high"] == TURN_S
    assert total["high"] < 720


@pytest.mark.parametrize("seed", range(20))
def test_no_mix_of_sweeps_starves_one(seed):
    draw = random.Random(seed)
    devices = {site: draw.choice([1, 2, 8]) for site in "xyz"[: draw.randint(1, 3)]}

    def demands():
        sites = draw.sample(sorted(devices), draw.randint(1, len(devices)))
        return {site: Demand(draw.randint(1, devices[site]), devices[site]) for site in sites}

    sweeps = {key: (draw.randint(0, 2), demands()) for key in "abcde"[: draw.randint(2, 5)]}
    longest, _ = waits(sweeps, devices, 7200)
    assert max(longest.values()) <= PATIENCE_S + len(sweeps) * TURN_S


def test_a_sweep_makes_room_when_a_stranger_holds_what_the_gate_was_counting_on(monkeypatch):
    node = Node("id", "node", {"NPU": 8}, {})
    gate = notice("gate", Demand(1, 4), priority=1, sites=[sharing.site_of(node, "npu")])

    class Board:
        def __init__(self, _key):
            self.exchange = lambda _notice: [gate]

    monkeypatch.setattr(sharing, "NoticeBoard", Board)
    monkeypatch.setattr(sharing, "free_devices", dict)
    nightly, allowed = sharing.Sharing("nightly", 0), []
    for _ in range(12):
        asyncio.run(nightly.agree([node], {("id", "npu"): Demand(1, 8, held=4)}, running=True))
        allowed += [each.devices for each in nightly.allowances.values()]
    assert (allowed[0], allowed[-1]) == (4, 0)
