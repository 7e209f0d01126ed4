"""List the named queues, or pause or resume one."""

import argparse
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from roost.client.pool import Pool
from roost.jobs.status import Status
from roost.protocol.messages.requests import QueueList, QueueState

from ._pool import print_table

_COUNTED = (Status.IDLE, Status.RUNNING, Status.SUSPENDED, Status.HELD)


def run(arguments: list[str]) -> int:
    options = _parse(arguments)
    with Pool() as pool:
        if options.action:
            pool.pause_queue(options.name, options.action == "pause")
        listing = pool.queues()
    queues = [queue for queue in listing.queues if not options.action or _is_named(queue, options.name)]
    if options.json:
        print(json.dumps([_record(queue) for queue in queues], indent=2))
    elif queues:
        header = ("QUEUE", "STATE", *(status.name for status in _COUNTED), "NEXT")
        print_table(header, *(_row(queue, listing) for queue in queues))
    else:
        print("This pool has no named queues. To make some, set QUEUES = day, night in its configuration.")
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    if options.action and not options.name:
        parser.error(f"name the queue, as in: roost queues {options.action} night")
    return options


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost queues",
        description="List the queues, their jobs, and when each next opens or closes. "
        "A paused queue takes jobs and lets running ones finish, but starts none.",
    )
    parser.add_argument("action", nargs="?", choices=("pause", "resume"), help="for administrators")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the queue to pause or resume")
    parser.add_argument("--json", action="store_true", help="print a list with an object for each queue")
    return parser


def _is_named(queue: QueueState, name: str) -> bool:
    return queue.name.lower() == name.lower()


def _state(queue: QueueState) -> str:
    return "paused" if queue.paused else "open" if queue.open else "closed"


def _record(queue: QueueState) -> dict[str, object]:
    return {
        "name": queue.name,
        "default": queue.default,
        "state": _state(queue),
        **{status.name.lower(): queue.counts.get(status, 0) for status in _COUNTED},
        "changes_at": queue.changes_at,
        "routes_to": queue.routes_to,
    }


def _row(queue: QueueState, listing: QueueList) -> tuple[object, ...]:
    name = f"{queue.name} (default)" if queue.default else queue.name
    return name, _state(queue), *(queue.counts.get(status, 0) for status in _COUNTED), _next(queue, listing)


def _next(queue: QueueState, listing: QueueList) -> str:
    if queue.routes_to:
        return f"routes to {', '.join(queue.routes_to)}"
    if queue.changes_at is None:
        return "never closes" if queue.open else "never opens"
    zone = ZoneInfo(listing.timezone) if listing.timezone else None
    moment = datetime.fromtimestamp(queue.changes_at, UTC).astimezone(zone)
    return f"{'closes' if queue.open else 'opens'} {moment:%a %Y-%m-%d %H:%M %Z}"
