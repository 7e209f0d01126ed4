from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.jobs.times import read_span, read_time

PARIS = ZoneInfo("Europe/Paris")
# A Saturday. That night the clocks go from 02:00 to 03:00; on 31 October they go back.
NOW = datetime(2027, 3, 27, 12, 30, tzinfo=PARIS).timestamp()

TIMES = {
    "now": "03-27 12:30",
    "16:00": "03-27 16:00",
    "12:30": "03-27 12:30",
    "9 AM": "03-28 09:00",
    "12am": "03-28 00:00",
    "noon": "03-28 12:00",
    "midnight": "03-28 00:00",
    "today 8:15": "03-27 08:15",
    "tomorrow 9am": "03-28 09:00",
    "at 4:05pm tomorrow": "03-28 16:05",
    "tomorrow": "03-28 00:00",
    "mon": "03-29 00:00",
    "saturday 13:00": "03-27 13:00",
    "saturday 11:00": "04-03 11:00",
    "now + 2 hours": "03-27 14:30",
    "now+1day": "03-28 12:30",
    "now + 24h": "03-28 13:30",
    "now - 30 min": "03-27 12:00",
    "in 1h 30m": "03-27 14:00",
    "+90s": "03-27 12:31",
    "16:00 + 1 week": "04-03 16:00",
    "2027-05-01": "05-01 00:00",
    "2027-05-01 10:30:15": "05-01 10:30",
    "2027-05-01T10:30Z": "05-01 12:30",
    "2027-05-01 10:30 -0400": "05-01 16:30",
    "2027-10-31 02:30 +01:00": "10-31 02:30",
    "25/12/2027": "12-25 00:00",
    "12/25/2027 9pm": "12-25 21:00",
    "Sat, 1st of May": "05-01 00:00",
    "May 1, 2027 10:00": "05-01 10:00",
    f"@{int(NOW) + 60}": "03-27 12:31",
}


@pytest.mark.parametrize(("text", "expected"), TIMES.items())
def test_times(text, expected):
    assert (
        f"{datetime.fromtimestamp(read_time(text, NOW, PARIS), PARIS):%Y-%m-%d %H:%M}" == f"2027-{expected}"
    )


def test_a_date_with_no_year_is_the_next_one():
    assert read_time("1 march", NOW, PARIS) == datetime(2028, 3, 1, tzinfo=PARIS).timestamp()


REFUSED = {
    "03/04/2027": "could be 2027-03-04 or 2027-04-03",
    "3/4": "more than one way",
    "9": "more than one way",
    "tomorrow 9": "not a date or time",
    "next monday": "either of two days",
    "tomorrow midnight": "start or the end",
    "02:30": "there is no 2027-03-28 02:30",
    "2027-10-31 02:30": r"02:30 \+0200 or 2027-10-31 02:30 \+0100",
    "2027-02-30": "there is no date",
    "monday 2027-05-01": "is a Saturday",
    "25:00": "not a time of day",
    "13pm": "not a time of day",
    "now + 2": "not a date or time",
    "now + 2 months": "'months' is not one of",
    "now + 9999999 weeks": "hundred years",
    "": "no time is given",
}


@pytest.mark.parametrize(("text", "phrase"), REFUSED.items())
def test_refused(text, phrase):
    with pytest.raises(ValueError, match=phrase):
        read_time(text, NOW, PARIS)


@pytest.mark.parametrize(
    ("text", "seconds"), [("45", 45), ("2h", 7200), ("1H30m", 5400), ("1.5 days", 129_600), ("1:00:05", 3605)]
)
def test_spans(text, seconds):
    assert read_span(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "-2h", "1:30"])
def test_bad_spans(text):
    with pytest.raises(ValueError, match=r"not a span|could be"):
        read_span(text)


@settings(derandomize=True)
@given(
    st.integers(0, 4_000_000_000), st.sampled_from(["Europe/Paris", "Australia/Lord_Howe", "Asia/Kolkata"])
)
def test_a_printed_time_reads_back(moment, name):
    zone = ZoneInfo(name)
    assert read_time(datetime.fromtimestamp(moment, zone).isoformat(), NOW, zone) == moment
