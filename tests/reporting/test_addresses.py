from urllib.parse import parse_qsl, urlsplit

from farm.analysis.history import Series
from farm.reporting.addresses import Addresses


def test_addresses_keep_their_form():
    at = Addresses("https://ci.example/farm/")
    series = Series("0a1b", "cpu", "Ascend950", "torch")
    assert [
        at.track("nightly"),
        at.cases("nightly", op="Add", status="latency"),
        at.runs("nightly"),
        at.run("nightly", "r1"),
        at.result("nightly", "r1", series),
        at.group("nightly", "77aa"),
        at.experiment("pr", "ab-1"),
        at.experiment("pr", "bisect-1"),
    ] == [
        f"https://ci.example/farm/{rest}"
        for rest in (
            "?track=nightly",
            "?track=nightly#cases?op=Add&status=latency",
            "runs?track=nightly",
            "run?track=nightly&run=r1",
            "result?track=nightly&run=r1&soc=cpu&target=Ascend950&provider=torch&case=0a1b",
            "group?track=nightly&id=77aa",
            "ab?track=pr&id=ab-1",
            "bisection?track=pr&id=bisect-1",
        )
    ]


def test_any_name_survives_in_an_address_that_a_chat_can_link():
    track, row = "pr/7 &run=x#(夜)", "a b+c.csv:3"
    address = Addresses("http://farm").result(track, "r1", Series("c", "cpu", "", "torch"), row)
    names = dict(parse_qsl(urlsplit(address).query))
    assert (names["track"], names["run"], names["row"]) == (track, "r1", row)
    assert address.isascii()
    assert not set(address) & set(" ()<>#")
