from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.matching.match import obstacle
from roost.matching.queues import QUEUE_ATTRIBUTES, Queues

NIGHTS = "Mon-Fri 18:00-08:00, Sat-Sun"


def queues(text):
    return Queues.from_config(Config.from_text(text), lambda user: {"staff"} if user == "sam" else set())


def queue(zone="Europe/Paris", **values):
    lines = "".join(f"QUEUE_q_{name} = {value}\n" for name, value in values.items())
    return queues(f"{lines}QUEUES = q\nTIMEZONE = {zone}").default


def at(text):
    """1 March 2027 is a Monday. Paris goes forward on 28 March and back on 31 October."""
    moment = datetime.fromisoformat(f"2027-{text}")
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo("Europe/Paris")).timestamp()


@pytest.mark.parametrize(
    ("window", "now", "is_open", "change"),
    [
        ("09:00-11:00", "03-01 08:59:59.5", False, "03-01 09:00"),
        ("9:00 - 11:00", "03-01 09:00", True, "03-01 11:00"),
        ("09:00-11:00", "03-01 11:00", False, "03-02 09:00"),
        (NIGHTS, "03-01 03:00", False, "03-01 18:00"),
        (NIGHTS, "03-01 23:00", True, "03-02 08:00"),
        (NIGHTS, "03-05 18:00", True, "03-08 00:00"),
        ("sunday 22:00-02:00", "03-01 01:00", True, "03-01 02:00"),
        ("Fri\u2013Mon", "03-06 01:00", True, "03-09 00:00"),
        ("Mon,Wed 09:00-10:00", "03-01 10:00", False, "03-03 09:00"),
        ("weekdays 09:00-10:00 14:00-24:00", "03-01 10:00", False, "03-01 14:00"),
        ("Sat-Sun, 18:00-00:00", "03-01 19:00", True, "03-02 00:00"),
        ("22:00-06:00", "03-27 23:00", True, "03-28 06:00"),
        ("22:00-06:00", "10-30 23:00", True, "10-31 06:00"),
        ("02:30-04:00", "03-28 01:00", False, "03-28 03:00"),
        ("02:10-02:20", "03-28 01:00", False, "03-29 02:10"),
        ("02:10-02:20", "10-31 02:30+02:00", False, "10-31 02:10+01:00"),
        ("Mon-Sun", "03-01 00:00", True, None),
    ],
)
def test_windows(window, now, is_open, change):
    calendar = queue(DISPATCH_WINDOW=window).dispatch
    assert (calendar.is_open(at(now)), calendar.next_change(at(now))) == (is_open, change and at(change))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.integers(0, 95), min_size=2, max_size=2, unique=True),
    st.sampled_from(["Europe/Paris", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]),
    st.sampled_from(["03-13", "03-27", "04-03", "09-04", "10-02", "10-30", "11-06"]),
)
def test_spans_agree_with_local_time(quarters, zone, day):
    first, last = (f"{quarter // 4:02}:{quarter % 4 * 15:02}" for quarter in quarters)
    calendar = queue(zone, RUN_WINDOW=f"{first}-{last}").run
    start = int(at(f"{day} 00:00"))
    spans = calendar.open_spans(start, start + 2 * 86_400)
    for moment in range(start, start + 2 * 86_400, 900):
        wall = f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%H:%M}"
        expected = first <= wall < last if first < last else not last <= wall < first
        assert calendar.is_open(moment) == any(a <= moment < b for a, b in spans) == expected
        assert calendar.is_open(calendar.next_change(moment)) != expected
        assert calendar.is_open(calendar.next_change(moment) - 1) == expected


def test_dates_open_and_close_whole_days():
    q = queue(
        RUN_WINDOW="09:00-11:00", CLOSED_DATES="2027-03-02..2027-03-03", OPEN_DATES="*-03-03 to *-03-04"
    )
    expected = [(at("03-01 09:00"), at("03-01 11:00")), (at("03-04 00:00"), at("03-05 00:00"))]
    for calendar in (q.dispatch, q.run):
        assert calendar.open_spans(at("03-01 00:00"), at("03-05 08:00")) == expected


def test_a_closed_date_suspends_nothing_without_a_run_window():
    q = queue(CLOSED_DATES="*-12-24..*-01-01")
    assert q.dispatch.next_change(at("01-01 12:00")) == at("01-02 00:00")
    assert q.dispatch.next_change(at("03-01 12:00")) == at("12-24 00:00")
    assert q.run.is_open(at("12-25 12:00"))


def test_jobs_start_only_within_both_windows():
    q = queue(DISPATCH_WINDOW="08:00-10:00", RUN_WINDOW="09:00-12:00")
    assert q.dispatch.open_spans(at("03-01 00:00"), at("03-02 00:00")) == [
        (at("03-01 09:00"), at("03-01 10:00"))
    ]
    assert str(q.dispatch) == "08:00-10:00 within 09:00-12:00"


def test_a_job_cannot_answer_for_the_machine():
    q = queue(MACHINES='member(Room, {"a"}) || Spare', MAX_LOAD=1.5, NICE=5, PRIORITY=-2, MAX_RUNTIME="2h")
    assert {name.lower() for name in q.attributes} == QUEUE_ATTRIBUTES
    assert (q.attributes["QueueMaxRuntime"], q.attributes["QueueNice"], q.priority) == (7200, 5, -2)
    job = ClassAd({"Room": "a", "TotalLoadAvg": 0, **q.attributes})
    slot = {"Cpus": 1, "Memory": 1, "Disk": 1}
    verdicts = [
        obstacle(job, ClassAd({**slot, "Room": room, "TotalLoadAvg": load}), 0) is None
        for room, load in (("a", 1.4), ("a", 1.5), ("b", 0))
    ]
    assert verdicts == [True, False, False]


SITE = """
QUEUES = any, short, Long, staff, lab
QUEUE_any_ROUTE_TO = staff, short, long
QUEUE_any_DENY_USERS = eve
QUEUE_staff_ALLOW_USERS = @staff, boss*
QUEUE_short_MAX_RUNTIME = 600
QUEUE_long_MAX_RUNTIME = 1 day
QUEUE_long_DIRECT = false
QUEUE_lab_ALLOW_HOSTS = *.lab.org
QUEUE_lab_DENY_HOSTS = kiosk.lab.org
QUEUE_retired_NICE = 3
"""


@pytest.mark.parametrize(
    ("user", "host", "job", "name"),
    [
        ("ada", "pc", {}, "short"),
        ("sam", "pc", {}, "staff"),
        ("boss2", "pc", {"BatchQueue": "STAFF"}, "staff"),
        ("ada", "pc", {"AllowedJobDuration": 600}, "short"),
        ("ada", "pc", {"AllowedExecuteDuration": 601}, "Long"),
        ("ada", "pc", {"BatchQueue": "short", "AllowedJobDuration": 601}, "short"),
        ("ada", "pc.lab.org", {"BatchQueue": "lab"}, "lab"),
    ],
)
def test_admission(user, host, job, name):
    assert queues(SITE).admit(ClassAd(job), user, host, 0).name == name


@pytest.mark.parametrize(
    ("user", "host", "job", "rule"),
    [
        ("eve", "pc", {}, "QUEUE_any_DENY_USERS has eve"),
        ("ada", "pc", {"BatchQueue": "staff"}, "QUEUE_staff_ALLOW_USERS does not have ada"),
        ("ada", "pc", {"BatchQueue": "lab"}, "QUEUE_lab_ALLOW_HOSTS does not have pc"),
        ("ada", "kiosk.lab.org", {"BatchQueue": "lab"}, "QUEUE_lab_DENY_HOSTS has kiosk"),
        ("ada", "pc", {"BatchQueue": "long"}, "QUEUE_Long_DIRECT is false.\n  Submit to any"),
        (
            "ada",
            "pc",
            {"AllowedJobDuration": 10**6},
            "staff_ALLOW_USERS.*short_MAX_RUNTIME.*Long_MAX_RUNTIME",
        ),
        ("ada", "pc", {"BatchQueue": "nope"}, 'no queue named "nope".\n  Expected: any or short'),
        ("ada", "pc", {"BatchQueue": 5}, "no queue named 5"),
    ],
)
def test_a_refusal_names_the_rule(user, host, job, rule):
    with pytest.raises(UserError, match=rule):
        queues(SITE).admit(ClassAd(job), user, host, 0)


def test_a_pool_without_queues():
    assert not queues("")
    assert queues("").admit(ClassAd(), "ada", "pc", 0) is None
    with pytest.raises(UserError, match="QUEUES is not set"):
        queues("").admit(ClassAd({"BatchQueue": "night"}), "ada", "pc", 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("QUEUE_day_RUN_WINDOW = Mon-Fry", "'fry' is not a day"),
        ("QUEUE_day_RUN_WINDOW = 9-5", "not a range of hours"),
        ("QUEUE_day_RUN_WINDOW = 18:00-25:00", "an hour that no day has"),
        ("QUEUE_day_RUN_WINDOW = 09:00-09:00", "no time or a whole day"),
        ("QUEUE_day_RUN_WINDOW = 09:00-10:00 Mon", "days must come before"),
        ("QUEUE_day_RUN_WINDOW = Mon, Wed 09:00-10:00", "also for Mon"),
        ("QUEUE_day_RUN_WINDOW = Mon 09:00-10:00, 14:00-15:00", "which days 14:00-15:00"),
        ("QUEUE_day_RUN_WINDOW = ,", "no days or hours"),
        ("QUEUE_day_DISPATCH_WINDOW = Mon\nQUEUE_day_RUN_WINDOW = Tue", "never overlaps"),
        ("QUEUE_day_CLOSED_DATES = 03/04/2027", "YYYY-MM-DD"),
        ("QUEUE_day_CLOSED_DATES = 2027-02-29", "no date 2027-02-29"),
        ("QUEUE_day_OPEN_DATES = 2027-02-02..2027-02-01", "to a later one"),
        ("QUEUE_day_ALLOW_USERS = ada # not bob", "# is not a name"),
        ('QUEUE_day_DENY_HOSTS = "kiosk"', "is not a name"),
        ("QUEUE_day_NICE = 20", "0 to 19"),
        ("QUEUE_day_MAX_RUNTIME = 1:30", "could be 1h30m or 1m30s"),
        ("QUEUE_day_MACHINES = Memory >", "expression"),
        ("QUEUE_day_ALOW_USERS = ada", "Did you mean QUEUE_day_ALLOW_USERS"),
        ("QUEUE_nigth_NICE = 1", "Did you mean QUEUE_night_NICE"),
        ("QUEUE_day_ROUTE_TO = dusk", "QUEUES does not have dusk"),
        ("QUEUE_day_ROUTE_TO = night\nQUEUE_night_ROUTE_TO = day", "day -> night -> day"),
        ("QUEUE_day_NICE = 1\nQUEUE_day_ROUTE_TO = night", "no job stays in a routing queue"),
        ("DEFAULT_QUEUE = dusk", "QUEUES does not have dusk"),
        ("DEFAULT_QUEUE = day\nQUEUE_day_DIRECT = false", "DIRECT is false"),
        ("QUEUES = a-b", "a-b is not a name"),
        ("TIMEZONE = Mars/Olympus", "is not a time zone"),
    ],
)
def test_a_mistake_is_refused_with_its_place(text, cause):
    with pytest.raises(UserError, match=f"(?s)^<text>:2: .*{cause}"):
        queues(f"QUEUES = day, night\n{text}")
