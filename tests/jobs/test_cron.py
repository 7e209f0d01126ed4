import time
from datetime import datetime

import pytest

from roost.classads import UNDEFINED, ClassAd
from roost.jobs.cron import next_cron_time

FIELDS = ("CronMinute", "CronHour", "CronDayOfMonth", "CronMonth", "CronDayOfWeek")


@pytest.fixture(autouse=True)
def _in_paris():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Paris")
        time.tzset()
        yield
    time.tzset()


def following(line, start):
    job = ClassAd(dict(zip(FIELDS, line.split(), strict=False)))
    return next_cron_time(job, datetime.fromisoformat(start).timestamp())


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("*", "2027-03-01 10:30:00", "2027-03-01 10:31"),
        ("*/15", "2027-03-01 10:46:30", "2027-03-01 11:00"),
        ("7-30/5", "2027-03-01 10:00", "2027-03-01 10:10"),
        ("5,50 9-10", "2027-03-01 10:50", "2027-03-02 09:05"),
        ("0 0 * * 7", "2027-03-01 10:30", "2027-03-07 00:00"),
        ("0 0 3 * 5", "2027-03-01 10:30", "2027-03-03 00:00"),
        ("0 0 20 * 5", "2027-03-01 10:30", "2027-03-05 00:00"),
        ("0 0 31", "2027-04-01 00:00", "2027-05-31 00:00"),
        ("0 0 29 2", "2027-03-01 10:30", "2028-02-29 00:00"),
        ("30 2", "2027-03-28 00:00", "2027-03-28 03:30"),
        ("30 2", "2027-10-31 02:30+02:00", "2027-11-01 02:30"),
    ],
)
def test_next_time(line, start, expected):
    assert following(line, start) == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize(
    "line", ["60", "x", "*/0", "30-10", "1,,2", "0 24", "0 0 0", "0 0 30 2", "0 0 * * 8"]
)
def test_a_bad_schedule_is_refused(line):
    with pytest.raises(ValueError, match="Invalid"):
        following(line, "2027-03-01 10:30")


def test_fields_may_be_numbers_or_absent():
    assert next_cron_time(ClassAd({"CronMinute": 5}), 0) == 300
    assert next_cron_time(ClassAd({"CronMinute": UNDEFINED}), 0) is next_cron_time(ClassAd(), 0) is None
