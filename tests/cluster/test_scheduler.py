from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from farm.cluster.scheduler import Scheduler, Slot
from farm.cluster.tasks import Task
from farm.socs import Soc
from tests.support.rows import add_row, row, to_case

B, N = Soc.ASCEND_910B, Soc.ASCEND_950
FUNC = to_case(add_row())
PERF = to_case(add_row(TestType="Performance"))
PAIR = to_case(row("AllReduce", {"rankSize": 2}, "4,4"))


def scheduler_of(*slots, kind="npu"):
    """Each slot is a node's name and a SoC."""
    scheduler = Scheduler(kind)
    for number, (node, soc) in enumerate(slots):
        scheduler.add_slot(Slot(f"{node}{number}", node, kind, soc))
    return scheduler


def devices(assignments):
    return [[slot.id for slot in assignment.slots] for assignment in assignments]


def test_the_longest_shard_goes_first():
    scheduler = scheduler_of(("a", B))
    scheduler.submit([Task(FUNC, B, seconds) for seconds in (1, 9, 3)])
    assert [assignment.shard.seconds for assignment in scheduler.assign()] == [9]


def test_a_perf_shard_waits_for_func_shards_unless_it_is_long():
    for seconds, first in ((5, FUNC), (500, PERF)):
        scheduler = scheduler_of(("a", B))
        scheduler.submit([Task(FUNC, B, 1), Task(PERF, B, seconds)])
        assert scheduler.assign()[0].shard.tasks[0].case is first


def test_a_gang_waits_for_devices_of_one_node():
    scheduler = scheduler_of(("a", B), ("a", B), ("b", B))
    scheduler.submit([Task(FUNC, B, 5), Task(PAIR, B, 1)])
    (first,) = scheduler.assign()
    scheduler.release(first)
    assert devices(scheduler.assign()) == [["a1", "a0"]]


def test_a_retry_takes_another_device_where_there_is_one():
    for slots, expected in (([("a", B), ("a", B)], "a1"), ([("a", B), ("a", N)], "a0")):
        scheduler = scheduler_of(*slots)
        scheduler.submit([Task(FUNC, B, 1, avoid=frozenset({"a0"}))])
        assert devices(scheduler.assign()) == [[expected]]


def test_a_perf_case_takes_the_card_that_timed_it_last_or_else_any():
    for prefer, expected in (("a1", "a1"), ("gone", "a0")):
        scheduler = scheduler_of(("a", B), ("a", B))
        scheduler.submit([Task(PERF, B, 1, prefer=prefer)])
        assert devices(scheduler.assign()) == [[expected]]


def test_timing_on_a_cpu_keeps_the_hosts_other_slots_quiet():
    scheduler = scheduler_of(("a", None), ("a", None), kind="cpu")
    scheduler.submit([Task(PERF, B, 100), Task(PERF, B, 100)])
    assert devices(scheduler.assign()) == [["a0", "a1"]]


TASKS = st.builds(
    Task,
    case=st.sampled_from([FUNC, PERF, PAIR]),
    target=st.sampled_from([B, N]),
    estimate_s=st.floats(0.001, 30),
    alone=st.booleans(),
    prefer=st.sampled_from([None, "a0", "b2", "gone"]),
    avoid=st.frozensets(st.sampled_from(["a0", "a1", "b2", "b3"])),
)


@given(st.lists(TASKS, max_size=40), st.randoms())
def test_every_task_runs_once_on_free_devices_of_its_soc(tasks, random):
    tasks = [replace(task, attempt=number) for number, task in enumerate(tasks)]
    scheduler = scheduler_of(("a", B), ("a", B), ("b", N), ("b", N), ("c", B))
    scheduler.submit(tasks)
    done, running = [], scheduler.assign()
    while running:
        held = [slot for assignment in running for slot in assignment.slots]
        assert len(held) == len(set(held))
        assignment = running.pop(random.randrange(len(running)))
        for task in assignment.shard.tasks:
            assert [slot.soc for slot in assignment.slots] == [task.target] * task.case.ranks
            done.append(task.attempt)
        assert len({slot.node for slot in assignment.slots}) == 1
        assert len({task.case.kind for task in assignment.shard.tasks}) == 1
        scheduler.release(assignment)
        running += scheduler.assign()
    assert sorted(done) == list(range(len(tasks)))


def test_a_timing_on_a_shared_host_waits_until_the_sweep_has_its_cores():
    scheduler = scheduler_of(("a", None), kind="cpu")
    scheduler.cores_for_timing["a"] = 2
    scheduler.submit([Task(PERF, B, 1)])
    second = Slot("a1", "a", "cpu", None)
    assert (scheduler.assign(), scheduler.wanted(second, 2)) == ([], (2, 2))
    scheduler.add_slot(second)
    assert devices(scheduler.assign()) == [["a0", "a1"]]


def test_a_node_is_wanted_only_for_the_shards_that_it_can_run():
    scheduler = scheduler_of()
    scheduler.submit([Task(PAIR, B, 100), Task(PAIR, B, 100), Task(FUNC, N, 1)])
    asked = [(B, 8), (B, 1), (N, 8), (None, 8)]
    wanted = [scheduler.wanted(Slot("", "a", "npu", soc), limit) for soc, limit in asked]
    assert wanted == [(2, 4), (0, 0), (1, 1), (1, 5)]
