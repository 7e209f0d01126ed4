"""What happened in a run, in words. Lines are put together only when somebody wants to read them."""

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


class Story:
    def __init__(self, virtual_clock: VirtualClock) -> None:
        self._virtual_clock = virtual_clock
        self._entries: list[tuple[float, str, Sequence[object]]] = []

    def add(self, who: str, *happenings: str | Event | Action) -> None:
        self._entries.append((self._virtual_clock.now, who, happenings))

    def lines(self) -> Iterator[str]:
        for moment, who, happenings in self._entries:
            for happening in happenings:
                if not isinstance(happening, Heard):
                    yield f"{moment:9.3f}  {_name(who):<10}  {_tell(happening)}"


def _name(address: str) -> str:
    return (
        "schedd" if address.startswith("schedd") else name_of(address).partition("@")[0] or login_of(address)
    )


def _tell(happening: object) -> str:
    match happening:
        case str():
            return f"** {happening}"
        case Received(peer, message):
            return f"<- {_name(peer)}: {_show(message)}"
        case Send(peer, message):
            return f"-> {_name(peer)}: {_show(message)}"
        case RunReported(message=news) | effects.LocalReport(news):
            return f"<- job: {_show(news)}"
        case Execute(key, _, slot):
            return f"Execute {key.run} in {slot['Name']}"
        case effects.WriteLogs(_, appends):
            heads = [text.partition(")")[0] + ")" for append in appends.values() for text in append.events]
            again = any(append.uncertain for append in appends.values())
            return f"WriteLogs{' again' * again}: {', '.join(heads)}"
        case Commit():
            return _tell_commit(happening)
    return _show(happening)


def _tell_commit(commit: Commit) -> str:
    changes = [
        f"{job} {Status(record.ad.get(attr.JOB_STATUS, Status.IDLE)).name.lower()}"
        + (f" with {RunId(*job, record.last_attempt)}" if record.run else "")
        for job, record in commit.jobs
    ]
    changes += (f"{departure.id} to the history" for departure in commit.departures)
    return f"Commit {', '.join(changes)}".rstrip()


def _show(value: object) -> str:
    """Ads and whatever is at its default are left out."""
    match value:
        case Struct():
            fields = zip(value.__struct_fields__, structs.astuple(value), strict=True)
            shown = (f"{name}={text}" for name, field in fields if field and (text := _show(field)))
            return f"{type(value).__name__}({', '.join(shown)})"
        case RunId() | JobId():
            return str(value)
        case list() | tuple():
            items = [text for item in value[:MAX_ITEMS_SHOWN] if (text := _show(item))]
            return f"[{', '.join(items)}{', ...' * (len(value) > MAX_ITEMS_SHOWN)}]" if items else ""
        case dict():
            return _show(list(value)) if all("@" in str(key) for key in value) else ""
        case float():
            return f"{value:.3f}"
        case str() | int() | bytes():
            return getattr(value, "name", None) or repr(value)
    return ""
