"""One named queue, as its settings describe it.

Whatever can be ClassAd policy is put in the job's ad, so that the one matcher applies and explains it.
"""

import re
from collections.abc import Callable
from datetime import tzinfo
from fnmatch import fnmatchcase
from typing import TypeVar

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, nodes, parse
from roost.classads.rewrite import with_references
from roost.config import Config
from roost.config.access_lists import GroupsOf, host_fits
from roost.config.settings import Setting, pool
from roost.config.settings import queues as settings
from roost.jobs.times import read_span

from .calendar import Calendar
from .windows import read_dates, read_window

T = TypeVar("T")

QUEUE_ATTRIBUTES = frozenset(
    {"batchqueue", "queuenice", "queuepriority", "queuemaxruntime", "queuerequirements"}
)
"""What a queue puts in its jobs' ads. Of these, a user may set only BatchQueue."""

_DURATIONS = ("AllowedJobDuration", "AllowedExecuteDuration")

_USER = r"@?[\w.*$-]+", "names of users, with * for any text, and @groups"
_HOST = r"[\w.*:/-]+", "names of hosts, with * for any text"
_WINDOW = "days, hours or both, such as Mon-Fri 18:00-08:00, Sat-Sun"
_DATES = "dates such as 2027-03-26, 2027-08-02..2027-08-13, and *-12-25 for every year"


class NamedQueue:
    """A queue's access lists, limits, calendars and routes, and the attributes that it gives its jobs."""

    def __init__(self, name: str, config: Config, zone: tzinfo | None, groups_of: GroupsOf) -> None:
        self.name = name
        self._groups_of = groups_of
        self._own_host = config[pool.FULL_HOSTNAME]
        self._users = [
            _list(config, row.named(name), _USER) for row in (settings.ALLOW_USERS, settings.DENY_USERS)
        ]
        self._hosts = [
            _list(config, row.named(name), _HOST) for row in (settings.ALLOW_HOSTS, settings.DENY_HOSTS)
        ]
        priority = config[settings.PRIORITY.named(name)]
        self.priority = priority or 0
        self.max_running = config[settings.MAX_RUNNING.named(name)]
        self.max_runtime_s = _read(config, settings.MAX_RUNTIME.named(name), _runtime, "a span such as 2h30m")
        self.direct = config[settings.DIRECT.named(name)]
        self.routes_to = list(config[settings.ROUTE_TO.named(name)])
        self.dispatch, self.run = _calendars(config, name, zone)
        attributes = {
            "BatchQueue": name,
            "QueueNice": config[settings.NICE.named(name)],
            "QueuePriority": priority,
            "QueueMaxRuntime": self.max_runtime_s,
            "QueueRequirements": _requirements(config, name),
        }
        self.attributes: dict[str, object] = {key: v for key, v in attributes.items() if v is not None}

    def __repr__(self) -> str:
        return f"<Queue {self.name}>"

    def caller_refusal(self, user: str, host: str) -> str | None:
        """The access list that keeps this submitter out, if one does."""
        return self._list_refusal(
            "USERS", user, self._users, lambda entry: self._names_user(entry, user)
        ) or self._list_refusal(
            "HOSTS", host, self._hosts, lambda entry: host_fits(entry, host, self._own_host)
        )

    def job_refusal(self, job: ClassAd, now: float) -> str | None:
        """Why routing skips this queue: the job declares a duration above the queue's MAX_RUNTIME."""
        declared = [span for name in _DURATIONS if (span := job.integer(name, now, None)) is not None]
        if self.max_runtime_s is None or not declared or min(declared) <= self.max_runtime_s:
            return None
        return f"QUEUE_{self.name}_MAX_RUNTIME is {self.max_runtime_s} s, and the job asks {min(declared)} s"

    def _list_refusal(
        self, kind: str, name: str, lists: list[tuple[str, ...]], fits: Callable[[str], bool]
    ) -> str | None:
        allowed, denied = lists
        if entry := next(filter(fits, denied), None):
            return f"QUEUE_{self.name}_DENY_{kind} has {entry}"
        if allowed and not any(map(fits, allowed)):
            return f"QUEUE_{self.name}_ALLOW_{kind} does not have {name}"
        return None

    def _names_user(self, entry: str, user: str) -> bool:
        return entry[1:] in self._groups_of(user) if entry.startswith("@") else fnmatchcase(user, entry)


def invalid_setting(config: Config, row: Setting[object], cause: str, expected: str = "") -> UserError:
    setting = f"{row.name} = {config.text(row.name)}"
    return UserError(f"{config.where(row.name)}: {setting} is not valid: {cause}.", expected=expected)


def _read(config: Config, row: Setting[str], reader: Callable[[str], T], expected: str) -> T:
    try:
        return reader(config[row])
    except ValueError as error:
        raise invalid_setting(config, row, str(error), expected) from None


def _list(config: Config, row: Setting[tuple[str, ...]], kind: tuple[str, str]) -> tuple[str, ...]:
    """A validated list of names. A quoted name would match nobody, and a comment's words would be names."""
    pattern, expected = kind
    for entry in config[row]:
        if not re.fullmatch(pattern, entry):
            raise invalid_setting(config, row, f"{entry} is not a name", expected)
    return config[row]


def _runtime(text: str) -> int | None:
    seconds = read_span(text) if text else None
    if seconds == 0:
        raise ValueError("no job could run; leave it empty for no limit")
    return seconds


def _calendars(config: Config, name: str, zone: tzinfo | None) -> tuple[Calendar, Calendar]:
    """When jobs may start, and when they may run. Without a RUN_WINDOW, a closed date suspends nothing."""
    dispatch_row, run_row = settings.DISPATCH_WINDOW.named(name), settings.RUN_WINDOW.named(name)
    dispatch, run = (_read(config, row, read_window, _WINDOW) for row in (dispatch_row, run_row))
    closed, opened = (
        _read(config, row.named(name), read_dates, _DATES)
        for row in (settings.CLOSED_DATES, settings.OPEN_DATES)
    )
    if not dispatch & run and not opened.text:
        raise invalid_setting(
            config, dispatch_row, f"it never overlaps {run_row.name}, so no job could start"
        )
    dates = "".join(
        f"; {word} {days.text}" for word, days in (("closed", closed), ("open", opened)) if days.text
    )
    windows = " within ".join(filter(None, (config[dispatch_row], config[run_row]))) or "always"
    return (
        Calendar(windows + dates, dispatch & run, closed, opened, zone),
        Calendar(config[run_row] + dates, run, closed, opened, zone) if config[run_row] else Calendar(),
    )


def _requirements(config: Config, name: str) -> Expr | None:
    terms: list[nodes.Node] = []
    if machines := config[settings.MACHINES.named(name)]:
        terms.append(with_references(machines.node, _of_the_machine).node)
    if (load := config[settings.MAX_LOAD.named(name)]) is not None:
        terms.append(parse(f"TARGET.TotalLoadAvg < {Expr.of(load).text(old=True)}").node)
    if len(terms) == 2:
        return Expr(nodes.Logical("&&", tuple(map(nodes.Parentheses, terms))))
    return Expr(terms[0]) if terms else None


def _of_the_machine(reference: nodes.Reference) -> nodes.Node:
    """Scope a reference to TARGET. Unscoped, it would read the job first, whose owner could supply it."""
    if reference.key == "currenttime":
        return nodes.Call("time", ())
    return nodes.Reference(reference.name, "TARGET")
