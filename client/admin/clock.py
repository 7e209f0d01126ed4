"""Moving a pool's clock by times and spans that people write."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from roost.base.errors import UserError
from roost.jobs.times import read_span, read_time
from roost.protocol.messages.requests import ClockReading

from ..pool import Pool

Moment = datetime | str | float
Span = timedelta | str | float

_CLOCK_UNCHANGED = "The clock is as it was."


def local_time(reading: ClockReading) -> datetime:
    return datetime.fromtimestamp(reading.now, UTC).astimezone(_zone(reading))


def set_clock(pool: Pool, to: Moment) -> ClockReading:
    """Set the pool's clock. A text or datetime that names no time zone is read in the pool's zone."""
    reading = pool.clock()
    if isinstance(to, datetime):
        to = to.replace(tzinfo=to.tzinfo or _zone(reading)).timestamp()
    elif isinstance(to, str):
        try:
            to = read_time(to, reading.now, _zone(reading))
        except ValueError as error:
            raise UserError(str(error), outcome=_CLOCK_UNCHANGED) from None
    return pool.set_clock(to=to)


def advance_clock(pool: Pool, by: Span) -> ClockReading:
    if isinstance(by, timedelta):
        by = by.total_seconds()
    elif isinstance(by, str):
        try:
            by = read_span(by)
        except ValueError as error:
            raise UserError(str(error), outcome=_CLOCK_UNCHANGED) from None
    return pool.set_clock(advance_s=by)


def _zone(reading: ClockReading) -> ZoneInfo | None:
    return ZoneInfo(reading.timezone) if reading.timezone else None
