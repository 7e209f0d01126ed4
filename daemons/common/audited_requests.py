"""Which of users' requests go into the audit log, and what it says of them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import structlog
from msgspec import structs

from roost.config import Config
from roost.protocol.addresses import Address, name_of
from roost.protocol.messages import administration, requests
from roost.protocol.messages.common import JobId, Message, Refusal
from roost.protocol.messages.job_sessions import OpenSession, SessionEnded

from . import audit_log

MAX_TEXT_CHARS = 1000
MAX_ITEMS = 1000
MAX_VALUES = 50

log = structlog.get_logger()


class _OpenRequest(NamedTuple):
    who: str
    action: str
    details: dict[str, object]


class AuditedRequests:
    """Holds each request for a change until its answer, so that the entry can say what came of it.

    Meanwhile it is a file in `folder`, since the daemon may die between the change and the answer.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()
        self._open: dict[Address, tuple[_OpenRequest, Path]] = {}

    def recover(self, config: Config) -> None:
        """Record the requests that the last process left unanswered."""
        for path in sorted(self._folder.glob("*")):
            with suppress(OSError, ValueError, TypeError):  # One that is torn was never served.
                _record(config, _OpenRequest(*json.loads(path.read_bytes())), None)
            with suppress(OSError):
                path.unlink()

    def on_request(self, caller: Address, request: Message) -> None:
        if described := _described(request):
            opened, path = (
                _OpenRequest(name_of(caller), *described),
                self._folder / f"{next(self._numbers):012}",
            )
            self._open[caller] = opened, path
            with suppress(OSError):  # A full disk must not keep anyone from removing jobs.
                self._folder.mkdir(exist_ok=True)
                path.write_text(json.dumps(opened))

    def on_answer(self, config: Config, caller: Address, answer: Message | None) -> None:
        """`answer` is None if the caller left first, which does not undo the change."""
        if caller in self._open:
            opened, path = self._open.pop(caller)
            _record(config, opened, answer)
            with suppress(OSError):
                path.unlink()


def _record(config: Config, request: _OpenRequest, answer: Message | None) -> None:
    who, action, details = request
    try:
        audit_log.record(config, who, action, details | _outcome(answer))
    except OSError as error:
        log.error("cannot write the audit log", problem=str(error), who=who, action=action)


def _described(request: Message) -> tuple[str, dict[str, object]] | None:
    """The action and its details, or None for a request that is not recorded."""
    match request:
        case requests.Submit(clusters):
            ids = [str(cluster.id) for cluster in clusters[:MAX_ITEMS]]
            programs = {_text(cluster.shared.get("Cmd", "")) for cluster in clusters[:MAX_VALUES]}
            size = sum(cluster.recipe.size if cluster.recipe else len(cluster.procs) for cluster in clusters)
            return "submit", {"jobs": ids, "count": size, "programs": sorted(programs)}
        case requests.Act():
            return request.action, _selected(request.selection) | {"reason": _text(request.reason)}
        case requests.Edit(values=progress) if progress and all(name.startswith("DAG_") for name in progress):
            return None  # DAGMan keeps its counts in its job's ad, and would fill the log.
        case requests.Edit():
            values = {_text(name): _text(value) for name, value in list(request.values.items())[:MAX_VALUES]}
            return "edit", _selected(request.selection) | {
                "values": values,
                "add_priority": request.add_priority,
            }
        case OpenSession():
            return "ssh_to_job", {"jobs": [str(request.job)]}
        case requests.PauseQueue():
            return "pause_queue" if request.paused else "resume_queue", {"queue": _text(request.name)}
        case requests.AdvertiseAds(ads):
            return "advertise", {"names": [_text(ad.get("Name", "")) for ad in ads[:MAX_VALUES]]}
        case administration.OrderNodes(order, hosts) if order.verb != "report":
            return f"node_{order.verb}", {"hosts": _text(" ".join(hosts) or "all")}
        case administration.ForgetNodes(hosts):
            return "node_forget", {"hosts": _text(" ".join(hosts))}
    if action := _PLAIN_ACTIONS.get(type(request)):
        return action, {
            name: _text(value) for name, value in structs.asdict(request).items() if value is not None
        }
    return None


_PLAIN_ACTIONS: dict[type[Message], str] = {
    requests.Drain: "drain",
    requests.InvalidateAds: "invalidate_ads",
    requests.SetClock: "set_clock",
    requests.SetPriority: "set_priority",
}


def _selected(selection: requests.Selection) -> dict[str, object]:
    words = [*map(str, selection.ids[:MAX_ITEMS]), *selection.owners[:MAX_ITEMS], selection.constraint]
    return {"selection": _text(" ".join(words).strip() or "all")}


def _outcome(answer: Message | None) -> dict[str, object]:
    match answer:
        case None:
            return {"outcome": "unknown"}
        case Refusal(problem):
            return {"outcome": "refused", "problem": _text(problem)}
        case SessionEnded(problem=problem) if problem:
            return {"outcome": "refused", "problem": _text(problem)}
        case requests.Acted(changed, unchanged):
            denied = [job for job, obstacle in unchanged if obstacle == "denied"]
            outcome = "refused" if denied and not changed else "done"
            return {
                "outcome": outcome,
                "jobs": _ranges(changed),
                "count": len(changed),
                "denied": _ranges(denied),
            }
    return {"outcome": "done"}


def _ranges(jobs: Iterable[JobId]) -> list[str]:
    """The ids, with each run of consecutive ones as "12.0-99"."""
    ranges = []
    for _, run in groupby(enumerate(sorted(jobs)), lambda pair: (pair[1].cluster, pair[1].proc - pair[0])):
        first, *rest = (job for _, job in run)
        ranges.append(f"{first}-{rest[-1].proc}" if rest else str(first))
    return ranges[:MAX_ITEMS]


def _text(value: object) -> str:
    """A value of limited length. Bytes are an expression's text."""
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:MAX_TEXT_CHARS]
