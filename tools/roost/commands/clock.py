"""Show or move the pool's clock."""

import argparse

from roost.client.admin.clock import advance_clock, local_time, set_clock
from roost.client.pool import Pool
from roost.protocol.messages.requests import ClockReading

from ...output.units import duration


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    with Pool() as pool:
        print(_describe(_apply(pool, options.action, " ".join(getattr(options, "words", ())))))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost clock",
        description="Show or move the clock that time(), ClockMin, queue windows and timestamps read. "
        "It keeps running from wherever it is put. Leases and heartbeats go by real time.",
    )
    actions = parser.add_subparsers(dest="action")
    setter = actions.add_parser("set", help="go to a time in the pool's zone")
    setter.add_argument(
        "words", nargs="+", metavar="TIME", help="such as '2027-03-01 10:30' or 'tomorrow 9am'"
    )
    advancer = actions.add_parser("advance", help="go forward")
    advancer.add_argument("words", nargs="+", metavar="SPAN", help="such as 2h, 90m or '1 day'")
    actions.add_parser("reset", help="go back to the real time")
    return parser


def _apply(pool: Pool, action: str | None, text: str) -> ClockReading:
    if action == "reset":
        return pool.set_clock()
    if action == "set":
        return set_clock(pool, text)
    return advance_clock(pool, text) if action == "advance" else pool.clock()


def _describe(reading: ClockReading) -> str:
    moment = local_time(reading)
    offset = duration(abs(round(reading.offset_s))).strip()
    drift = f"{offset} {'ahead of' if reading.offset_s > 0 else 'behind'} " if reading.offset_s else ""
    return f"{moment:%Y-%m-%d %H:%M:%S %Z (%A)}, {drift}real time"
