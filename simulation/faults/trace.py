"""The trace of a fault run: each event, action and fault, with its time."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from roost.daemons.schedd import effects
from roost.daemons.schedd.storage.records import Commit
from roost.daemons.startd.effects import Execute, RunReported
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.addresses import login_of, name_of
from roost.protocol.core import Action, Event, Heard, Received, Send
from roost.protocol.messages.common import JobId, RunId

from ..virtual_time import VirtualClock

MAX_ITEMS_SHOWN = 12


class Trace:
    """A record of one run. Entries are formatted only when they are read, since most never are."""

    def __init__(self, virtual_clock: VirtualClock) -> None:
        self._virtual_clock = virtual_clock
        self._entries: list[tuple[float, str, Sequence[object]]] = []

    def add(self, source: str, *items: str | Event | Action) -> None:
        self._entries.append((self._virtual_clock.now, source, items))

    def lines(self) -> Iterator[str]:
        for moment, source, items in self._entries:
            for item in items:
                if not isinstance(item, Heard):
                    yield f"{moment:9.3f}  {_name(source):<10}  {_format_item(item)}"


def _name(address: str) -> str:
    return (
        "schedd" if address.startswith("schedd") else name_of(address).partition("@")[0] or login_of(address)
    )


def _format_item(item: object) -> str:
    match item:
        case str():
            return f"** {item}"
        case Received(peer, message):
            return f"<- {_name(peer)}: {_format_value(message)}"
        case Send(peer, message):
            return f"-> {_name(peer)}: {_format_value(message)}"
        case RunReported(message=message) | effects.LocalReport(message):
            return f"<- job: {_format_value(message)}"
        case Execute(key, _, slot):
            return f"Execute {key.run} in {slot['Name']}"
        case effects.WriteLogs(_, appends):
            heads = [text.partition(")")[0] + ")" for append in appends.values() for text in append.events]
            again = any(append.uncertain for append in appends.values())
            return f"WriteLogs{' again' * again}: {', '.join(heads)}"
        case Commit():
            return _format_commit(item)
    return _format_value(item)


def _format_commit(commit: Commit) -> str:
    changes = [
        f"{job} {Status(record.ad.get(attr.JOB_STATUS, Status.IDLE)).name.lower()}"
        + (f" with {RunId(*job, record.last_attempt)}" if record.run else "")
        for job, record in commit.jobs
    ]
    changes += (f"{departure.id} to the history" for departure in commit.departures)
    return f"Commit {', '.join(changes)}".rstrip()


def _format_value(value: object) -> str:
    """Format a value briefly, without ads and empty fields."""
    match value:
        case Struct():
            fields = zip(value.__struct_fields__, structs.astuple(value), strict=True)
            shown = (f"{name}={text}" for name, field in fields if field and (text := _format_value(field)))
            return f"{type(value).__name__}({', '.join(shown)})"
        case RunId() | JobId():
            return str(value)
        case list() | tuple():
            items = [text for item in value[:MAX_ITEMS_SHOWN] if (text := _format_value(item))]
            return f"[{', '.join(items)}{', ...' * (len(value) > MAX_ITEMS_SHOWN)}]" if items else ""
        case dict():
            return _format_value(list(value)) if all("@" in str(key) for key in value) else ""
        case float():
            return f"{value:.3f}"
        case str() | int() | bytes():
            return getattr(value, "name", None) or repr(value)
    return ""
