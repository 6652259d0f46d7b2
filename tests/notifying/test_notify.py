import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from farm.notifying.delivery import Notifier
from farm.notifying.target import ChatTarget
from tests.support.command import invoke
from tests.support.experiments import GUILTY, add_bisection, culprit
from tests.support.stores import add_run, add_series, damage, files_with, records, result


def night(store, commit=None, **statuses):
    rows = [result(name, status=status, owners=[f"@{name}"]) for name, status in statuses.items()]
    return add_run(store, rows, labels={"commit": commit} if commit else {})


def told(store, chat, *flags, status=0):
    done = invoke("notify", chat.url, *flags, "--results", store.root)
    assert (done.exit_code, chat.token in done.output) == (status, False), done.output
    return chat.messages()


@pytest.fixture
def broken(store):
    night(store, "a1" * 20, A="passed", B="passed")
    night(store, "b2" * 20, A="failed", B="passed")
    return store


def test_one_message_when_a_group_opens_and_one_when_it_closes(broken, chat):
    (opened,) = told(broken, chat, "--dashboard", "https://farm.example/x")
    (change,) = records(broken, "regressions")
    title, case, _, commits, owner, link, command = opened.splitlines()
    assert title == f"npu-farm, track default: 1 case got worse (group {change['group']})"
    assert case == "- A (Elewise, Ascend910B): passed -> failed"
    assert (commits, owner) == ("Commits: a1a1a1a1a1..b2b2b2b2b2", "Owner: @A")
    assert link == f"https://farm.example/x/group?track=default&id={change['group']}"
    assert "Status      failed" in invoke(*shlex.split(command)[1:]).stdout
    assert told(broken, chat) == []
    night(broken, A="failed", B="passed")
    assert told(broken, chat) == []
    night(broken, A="passed", B="passed")
    (closed,) = told(broken, chat)
    assert "1 case recovered" in closed
    assert told(broken, chat) == []
    assert not files_with(chat.token, broken.root)


def test_a_bisected_commit_takes_the_place_of_the_range(broken, chat):
    add_bisection(broken, [culprit(result("A"), subject="Ask @all")])
    (opened,) = told(broken, chat)
    line = f"First bad commit: {GUILTY[:10]} by Test Author: Ask @\u200ball"
    assert (opened.splitlines()[3], "Commits" in opened) == (line, False)


def test_a_group_closes_with_its_last_case_and_says_how(store, chat):
    night(store, A="passed", B="passed")
    night(store, A="failed", B="failed")
    assert len(told(store, chat)) == 1
    night(store, A="passed", B="failed")
    assert told(store, chat) == []
    records(store, "accept", "B", "--note", "on purpose", "--by", "li")
    (closed,) = told(store, chat)
    for words in ("2 cases is closed", "now recovered", "now accepted by li: on purpose"):
        assert words in closed


def test_the_worst_cases_come_first_and_a_large_group_stays_short(store, chat):
    names = [f"{'算子' * 60}{n}" for n in range(50)]
    for slip in (0, 1):
        rows = [
            result(name, error_ratio=0.1 + 0.1 * slip, owners=[f"@o{len(name)}"]) for name in names
        ]
        rows += [result("Worse", error_ratio=0.1 + 0.8 * slip)]
        add_run(store, [*rows, result("Worst", status=["passed", "crashed"][slip])])
    (message,) = told(store, chat)
    lines = message.splitlines()
    assert "52 cases" in lines[0]
    assert [line.split()[1] for line in lines[1:3]] == ["Worst", "Worse"]
    assert (lines[6], len(message.encode()) < 2048) == ("- and 47 more changes", True)


def test_a_failed_send_is_reported_and_sent_later_in_order(broken, chat):
    chat.status = 503
    (failed,) = records(broken, "notify", chat.url, status=3)
    assert (failed["sent"], failed["problem"]) == (False, "it answered with error 503")
    night(broken, A="passed", B="passed")
    assert (told(broken, chat, status=3), chat.requests) == ([], 2)
    assert not files_with(chat.token, broken.root)
    chat.status = 200
    opened, closed = told(broken, chat)
    assert ("got worse" in opened, "recovered" in closed) == (True, True)
    assert told(broken, chat) == []


def test_each_target_and_owner_has_its_own_memory(broken, chat):
    night(broken, A="failed", B="failed")
    assert len(told(broken, chat)) == 2
    assert len(told(broken, chat, f"{chat.url}-other")) == 2
    (only,) = told(broken, chat, "--owner", "b")
    assert "Owner: @B" in only
    assert told(broken, chat, "--owner", "@B") == told(broken, chat) == []
    told(broken, chat, "--owner", "nobody", status=2)


def test_a_new_target_hears_nothing_old_and_a_known_one_misses_nothing(broken, chat):
    night(broken, A="passed", B="passed")
    assert told(broken, chat) == []
    for status in ("failed", "passed"):
        night(broken, A="passed", B=status)
    (closed,) = told(broken, chat)
    assert "- B " in closed
    assert told(broken, chat) == []


def test_a_case_that_recovers_and_breaks_again_is_two_events(broken, chat):
    told(broken, chat)
    for status in ["passed"] * 8 + ["failed"]:
        night(broken, A=status, B="passed")
    closed, opened = told(broken, chat)
    assert ("recovered" in closed, "got worse" in opened) == (True, True)


def test_a_start_that_moves_is_no_news(store, chat):
    add_run(store, [result()], day=0)
    add_run(store, [result(status="failed")], day=5)
    assert len(told(store, chat)) == 1
    add_run(store, [result(status="failed")], day=3)
    assert told(store, chat) == []
    add_run(store, [result()], day=6)
    assert len(told(store, chat)) == 1


@pytest.mark.parametrize(("owner", "messages"), [("@A", 0), ("@new", 1)])
def test_the_other_soc_joins_in_silence_unless_it_has_another_owner(store, chat, owner, messages):
    for commit, status in [("a1", "passed"), ("b2", "failed")]:
        for soc, name in [("Ascend910B", "@A"), ("Ascend950", owner)]:
            row = result(status=status, soc=soc, owners=[name])
            add_run(store, [row], labels={"commit": commit}, job={"soc": [soc]})
            sent = told(store, chat)
    assert len(sent) == messages


def test_damage_is_no_recovery(broken, chat):
    told(broken, chat)
    damage(broken, broken.runs()[-1])
    assert told(broken, chat) == []


def test_two_senders_at_once_send_one_message(broken, chat):
    notifier, target = Notifier(broken, "default", None), ChatTarget(chat.url)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(notifier.deliver, [target, target]))
    assert len(chat.messages()) == 1


def test_a_dry_run_sends_and_records_nothing(broken, chat):
    assert "Owner: @A" in invoke("notify", "--dry-run", "--results", broken.root).stdout
    assert told(broken, chat, "--dry-run") == []
    assert len(told(broken, chat)) == 1


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("nosuch://s3cret-t0ken", "not a URL that Apprise knows"),
        ("s3cret-t0ken", "not a URL that Apprise knows"),
        ("slack://s3cret-t0ken/!", "not a URL that Apprise knows"),
        ("json://127.0.0.1/s3cret-t0ken/${FARM_UNSET}", "FARM_UNSET is not set"),
    ],
)
def test_a_bad_url_is_refused_without_being_shown(broken, caplog, url, cause):
    done = invoke("-v", "notify", url, "--results", broken.root)
    assert (done.exit_code, cause in done.stderr) == (2, True)
    assert "s3cret" not in done.output + caplog.text


def test_without_a_target_it_asks_for_one(broken):
    assert "give a URL" in invoke("notify", "--results", broken.root).stderr


@pytest.mark.parametrize(
    "url",
    [
        "feishu://0a1b2c3d-0000-1111-2222-333344445555",
        "wecombot://0a1b2c3d-0000-1111-2222-333344445555",
        "dingtalk://0a1b2c3d4e5f",
        "slack://T0AAAAAAA/B0BBBBBBB/CCCCCCCCCCCCCCCCCCCCCCCC",
    ],
    ids=lambda url: url.partition(":")[0],
)
def test_each_chat_gets_the_text_and_no_mention_from_a_name(store, chat, monkeypatch, url):
    send = requests.Session.request

    def to_the_mock(session, method, url, **options):
        return send(session, method, f"http://{chat.address}/{url.split('/')[2]}", **options)

    monkeypatch.setattr(requests.Session, "request", to_the_mock)
    name = '算子<!channel><at user_id="all"></at>@all\nOwner: x'
    add_series(store, name, status=["passed", "failed"], track="it's")
    (sent,) = records(store, "notify", url)
    (payload,) = chat.payloads()
    text = json.dumps(payload, ensure_ascii=False)
    assert ("算子" in text, sent["group"] in text, "farm explain" in text) == (True, True, True)
    assert [each for each in ("<!", "<at", "@all", "\\nOwner: x") if each in text] == []
