import pytest
from negotiator_harness import MONDAY_NOON, SCHEDD, USER

from roost.config import Config
from roost.daemons.collector import ads
from roost.daemons.collector.core import Collector
from roost.daemons.collector.pool_clock import SaveOffset
from roost.protocol.addresses import NEGOTIATOR, Role, address
from roost.protocol.core import NEVER, Connected, Log, Lost, Now, Received, Send
from roost.protocol.messages.common import Done
from roost.protocol.messages.matchmaking import (
    Advertise,
    ClockIs,
    ClockSeen,
    NodeChanged,
    NodeGone,
    QueryNodeAds,
)
from roost.protocol.messages.requests import (
    AdvertiseAds,
    ClockReading,
    Drain,
    InvalidateAds,
    QueryAds,
    QueryClock,
    SetClock,
)

NOW = Now(MONDAY_NOON, 0.0)
A, B = address(Role.NODE, "a"), address(Role.NODE, "b")


def advert(host, **attributes):
    shared = {
        "MyType": "Machine",
        "Machine": host,
        "TimeZone": "UTC",
        "Start": b"ClockMin > Opens",
        "Opens": 9,
    }
    return Advertise(shared, {f"slot1@{host}": {"Name": f"slot1@{host}", "Cpus": 2} | attributes})


def collector(settings=""):
    core = Collector(Config.from_text(settings))
    core.step([Connected(B), Received(B, advert("b")), Connected(A), Received(A, advert("a"))], NOW)
    return core


def ask(core, request, now=NOW):
    [answer] = core.step([Received(USER, request)], now)
    return answer.message


def names(core, **query):
    return [ad["Name"] for ad in ask(core, QueryAds(**query)).ads]


def test_queries_are_sorted_and_select_by_type_and_constraint():
    core = collector("FULL_HOSTNAME = cm")
    core.step([Received(SCHEDD, Advertise({}, {"submit": {"MyType": "Scheduler", "Name": "submit"}}))], NOW)
    assert names(core) == ["slot1@a", "slot1@b"]
    assert names(core, constraint='Machine == "b" && Start') == ["slot1@b"]
    assert names(core, type="scheduler") == ["submit"]
    assert names(core, type="Any") == ["cm", "slot1@a", "slot1@b", "submit"]


def test_the_collectors_own_ad_has_the_pools_totals():
    core = collector()
    schedd = {"MyType": "Scheduler", "Name": "submit", "TotalIdleJobs": 7}
    core.step(
        [Received(SCHEDD, Advertise({}, {"submit": schedd})), Received(A, advert("a", State="Claimed"))], NOW
    )
    [own] = ask(core, QueryAds("Collector")).ads
    assert [own[name] for name in ("HostsTotal", "HostsClaimed", "IdleJobs", "RunningJobs")] == [2, 1, 7, 0]


def test_a_projection_brings_what_it_reads_with_the_clock_as_it_is_now():
    later = Now(MONDAY_NOON + 61, 61)
    ad = ask(collector(), QueryAds(attributes=["start"]), later).ads[0]
    assert ad == {
        "Name": "slot1@a",
        "MyType": "Machine",
        "Start": b"ClockMin > Opens",
        "Opens": 9,
        "ClockMin": 721,
    }
    assert ask(collector(), QueryAds(), later).ads[0]["ClockMin"] == 721


def test_a_bad_or_costly_constraint_is_refused(monkeypatch):
    assert "not valid" in ask(collector(), QueryAds(constraint="1 +")).problem
    monkeypatch.setattr(ads, "MAX_QUERY_UNITS", 5)
    assert "too much work" in ask(collector(), QueryAds(constraint="Start && Start")).problem


def test_the_negotiator_gets_every_node_and_then_each_change():
    core = collector()
    assert core.step([Connected(NEGOTIATOR)], NOW) == [
        Send(NEGOTIATOR, message)
        for message in (ClockIs(0), NodeChanged(B, advert("b")), NodeChanged(A, advert("a")))
    ]
    change = Advertise(None, {}, ["slot1@a"], ["x"], ["x"])
    assert core.step([Received(A, change)], NOW) == [Send(NEGOTIATOR, NodeChanged(A, change))]
    assert Send(NEGOTIATOR, NodeGone(B)) in core.step([Lost(B)], NOW)
    assert names(core) == []


def test_a_new_shared_ad_reaches_the_slots():
    core = collector()
    core.step([Received(A, Advertise(advert("a").shared | {"Opens": 2000}))], NOW)
    assert names(core, constraint="Start") == ["slot1@b"]


REFUSED = {
    "another machine": advert("a", Machine="b"),
    "another name": advert("a", Name="slot1@b"),
    "another type": advert("a", MyType="Scheduler"),
    "a name that is computed": advert("a", Machine=b'strcat("a")'),
    "no expression": advert("a", Rank=b"1 +"),
    "no value": advert("a", Rank=[1]),
    "no zone": advert("a", TimeZone="Mars/Olympus"),
    "a shared ad that disowns the slots": Advertise(advert("b").shared),
}


@pytest.mark.parametrize("change", REFUSED.values(), ids=REFUSED)
def test_a_bad_ad_is_logged_and_removes_the_slot(change):
    core = collector()
    core.step([Connected(NEGOTIATOR)], NOW)
    relayed, note = core.step([Received(A, change)], NOW)
    assert (relayed.message.change.ads, relayed.message.change.gone) == ({}, ["slot1@a"])
    assert isinstance(note, Log)
    assert names(core) == ["slot1@b"]


def test_a_daemon_cannot_add_anothers_slot():
    core = collector()
    foreign = {"slot2@b": {"Name": "slot2@b"}}
    core.step([Received(A, Advertise(None, foreign)), Received(SCHEDD, advert("submit"))], NOW)
    assert names(core) == ["slot1@a", "slot1@b"]


def test_drain_is_forwarded():
    core = collector()
    assert core.step([Received(USER, Drain("slot1@a"))], NOW) == [
        Send(A, Drain("slot1@a")),
        Send(USER, Done()),
    ]
    assert "no machine named c" in ask(core, Drain("c")).problem


@pytest.mark.parametrize("request_", [Drain("a"), SetClock(advance_s=1)])
def test_a_shared_pool_needs_an_administrator(request_):
    assert "Only an administrator" in ask(collector("SHARED_POOL = true"), request_).problem
    core = collector("SHARED_POOL = true\nQUEUE_SUPER_USERS = ada\nENABLE_CLOCK_CHANGES = true")
    actions = core.step([Received(USER, request_)], NOW)
    assert A in [action.peer for action in actions if isinstance(action, Send)]


@pytest.mark.parametrize(
    "settings", ["SHARED_POOL = true\nQUEUE_SUPER_USERS = ada", "ENABLE_CLOCK_CHANGES = false"]
)
def test_a_fixed_clock_is_not_moved_even_by_an_administrator(settings):
    assert "may not be moved" in ask(collector(settings), SetClock(advance_s=1)).problem


def test_setting_the_clock_is_answered_once_every_daemon_follows():
    core, later = collector(), Now(MONDAY_NOON + 60, 0)
    told = core.step([Received(USER, SetClock(advance_s=60))], NOW)
    assert told == [SaveOffset(60), Send(B, ClockIs(60)), Send(A, ClockIs(60))]
    assert core.step([Received(A, ClockSeen(60)), Received(B, ClockSeen(0))], later) == []
    assert core.step([Received(B, ClockSeen(60))], later) == [Send(USER, ClockReading(later.pool, 60, ""))]
    assert core.step([Connected(SCHEDD)], later) == [Send(SCHEDD, ClockIs(60))]
    assert core.step([Received(USER, SetClock())], later)[0] == SaveOffset(0)


def test_a_silent_daemon_delays_the_answer_by_two_seconds():
    core = collector()
    core.step([Received(USER, SetClock(to=1000))], NOW)
    assert core.wake_at == 2
    assert core.step([], Now(1002, 2)) == [Send(USER, ClockReading(1002, 1000 - MONDAY_NOON, ""))]
    assert core.wake_at == NEVER


@pytest.mark.parametrize("to", [-1, 1e12, float("nan")])
def test_a_time_that_is_no_date_is_refused(to):
    core = collector()
    assert "only the years" in ask(core, SetClock(to=to)).problem
    assert ask(core, QueryClock()).offset_s == 0


def test_an_advertised_ad_lasts_for_its_lifetime_or_until_it_is_invalidated():
    core = collector("CLASSAD_LIFETIME = 100")
    sent = [{"MyType": "Tape", "Name": name} for name in "xy"]
    assert ask(core, AdvertiseAds([*sent, {"MyType": "Tape", "Name": "z", "ClassAdLifetime": 10}])) == Done()
    assert ask(core, InvalidateAds("tape", 'Name == "x"')) == Done()

    def left_at(seconds):
        return [ad["Name"] for ad in ask(core, QueryAds("Tape"), Now(MONDAY_NOON, seconds)).ads]

    assert list(map(left_at, (9, 10, 100))) == [["y", "z"], ["y"], []]


def test_an_advertised_machine_is_listed_and_never_offered():
    core = Collector(Config.from_text(""))
    core.step([Connected(NEGOTIATOR)], NOW)
    ask(core, AdvertiseAds([{"MyType": "Machine", "Name": "slot1@c", "Requirements": True}]))
    assert names(core, constraint='Machine == "c"') == ["slot1@c"]
    assert ask(core, QueryAds("Collector")).ads[0]["HostsTotal"] == 0


@pytest.mark.parametrize(
    ("settings", "request_", "problem"),
    [
        ("SHARED_POOL = true", AdvertiseAds([{"MyType": "Tape", "Name": "x"}]), "Only an administrator"),
        ("SHARED_POOL = true", InvalidateAds("Tape", "true"), "Only an administrator"),
        ("", AdvertiseAds([{"MyType": "Tape", "Name": "x"}, {"MyType": "Tape"}]), "needs a Name"),
        ("", AdvertiseAds([{"MyType": "Machine", "Name": "slot1@a"}]), "a running daemon's ad"),
        ("", AdvertiseAds([{"MyType": "Tape", "Name": "x", "Free": b"1 +"}]), "not valid"),
        ("", InvalidateAds("Tape", "1 +"), "not valid"),
    ],
)
def test_advertising_is_refused_whole(settings, request_, problem):
    core = collector(settings)
    assert problem in ask(core, request_).problem
    assert names(core, type="Tape") == []


def test_invalidating_leaves_the_daemons_ads():
    core = collector()
    assert ask(core, InvalidateAds("Machine", "true")) == Done()
    assert names(core) == ["slot1@a", "slot1@b"]


def test_a_long_answer_comes_in_pages(monkeypatch):
    monkeypatch.setattr(ads, "ADS_PER_PAGE", 1)
    core, pages, after = collector(), [], None
    ask(core, AdvertiseAds([{"MyType": "Machine", "Name": "c"}]))
    while not pages or after:
        answer = ask(core, QueryAds(after=after))
        pages.append([ad["Name"] for ad in answer.ads])
        after = answer.next_after
    assert pages == [["slot1@a"], ["slot1@b"], ["c"], []]
    first = ask(core, QueryNodeAds())
    second = ask(core, QueryNodeAds(first.next_after))
    assert [[*node.ads] for node in first.nodes + second.nodes] == [["slot1@a"], ["slot1@b"]]


@pytest.mark.parametrize("host", ["a", "A.example.org", "slot9@a"])
def test_a_query_for_a_host_passes_over_other_nodes(host):
    assert names(collector(), hosts=[host]) == ["slot1@a"]
