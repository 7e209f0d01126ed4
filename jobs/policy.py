"""Job policy: the periodic and on-exit expressions of a job, and the SYSTEM_PERIODIC_* ones of the pool.

The order is HTCondor's, and the first rule that fires wins: time limits, vacate, TimerRemove, hold, release,
remove, and for a job that has exited OnExitHold and OnExitRemove. Within an action the job's own expression
comes before the administrator's. An expression that is undefined or an error does not fire.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from enum import IntEnum
from types import MappingProxyType
from typing import Literal, NamedTuple

from roost.base.text import printable
from roost.classads import ClassAd, Expr, is_true, nodes, unparse
from roost.config import Config
from roost.config.settings import policy as settings

from . import attributes as attr
from .clock_moves import shift_of, shifted_date
from .file_transfer import is_spooled
from .hold_codes import RESTORED_COPY_MARK, RESTORED_COPY_REASON, HoldCode, PluginFault
from .status import ACTIVE, UNIVERSES_WITHOUT_SLOT, Status

Action = Literal["complete", "requeue", "hold", "release", "remove", "vacate"]

_ATTRIBUTES: dict[Action, str] = {
    "vacate": "PeriodicVacate",
    "hold": "PeriodicHold",
    "release": "PeriodicRelease",
    "remove": "PeriodicRemove",
}
MAX_PLUGIN_RETRIES = 2
_MONTH_S = 31 * 86_400
_RESOURCE_BY_SUBCODE = {102: "Memory", 104: "Disk"}
_TIME_LIMITS = frozenset({"allowedjobduration", "allowedexecuteduration", "queuemaxruntime"})
_RUNNING_TOTALS = frozenset({"remotewallclocktime", "cumulativesuspensiontime"})
_RETRIES = frozenset({"retryrequestmemory", "retryrequestdisk"})
_PERIODIC = frozenset({*map(str.lower, _ATTRIBUTES.values()), "timerremove", *_TIME_LIMITS, *_RETRIES})
_ANY_POLICY = _PERIODIC | {"onexithold", "onexitremove"}


class Verdict(NamedTuple):
    """The action that policy requires for a job, with the reason and hold codes to record."""

    action: Action
    reason: str = ""
    code: int = 0
    subcode: int = 0
    changes: Mapping[str, object] = MappingProxyType({})
    """Attributes to set in the job."""


class CheckFrequency(IntEnum):
    """When `JobPolicy.periodic` can give a verdict. Each level includes those before it."""

    NONE = 0
    ON_CHANGE = 1
    RUNNING = 2
    """As time passes, while the job runs or is suspended."""
    ALWAYS = 3


_COMPLETE = Verdict("complete")


class _SystemRule(NamedTuple):
    action: Action
    when: Expr
    text: str
    reason: Expr | None
    subcode: Expr | None


class JobPolicy:
    """Evaluates a job's policy expressions together with the administrator's."""

    def __init__(self, rules: Iterable[_SystemRule], interval_s: float, max_releases: int) -> None:
        self._rules = tuple(rules)
        self._max_releases = max_releases
        self._enabled = interval_s > 0
        self.interval_s = interval_s or 1.0

    @classmethod
    def from_config(cls, config: Config) -> "JobPolicy":
        return cls(
            (rule for action in _ATTRIBUTES for rule in _system_rules(config, action)),
            config[settings.PERIODIC_EXPR_INTERVAL],
            config[settings.SYSTEM_MAX_RELEASES],
        )

    def on_exit(self, job: ClassAd, now: float) -> Verdict:
        """The verdict on a job whose ad already tells how it exited.

        HTCondor's shadow runs periodic policy on its starter's last update, so a job in a slot can still be
        vacated or removed. Local and scheduler universe jobs have no shadow: a removal lets them complete.
        """
        if not self._rules and not _has_any(job, _ANY_POLICY):
            return _COMPLETE
        is_periodic = self._enabled and job.lookup("jobuniverse") not in UNIVERSES_WITHOUT_SLOT
        verdict = (
            _over_duration(job, now, _end_of_run(job, now))
            or (self._fire("vacate", job, now) if is_periodic else None)
            or _timer_remove(job, now)
            or self._fire("hold", job, now)
            or self._fire("remove", job, now)
            or _own_verdict("hold", "OnExitHold", job, now)
        )
        if verdict:
            return verdict if is_periodic or verdict.action == "hold" else _COMPLETE
        if job.boolean("OnExitRemove", now, True):
            return _COMPLETE
        return Verdict("requeue", _own_reason(job, "OnExitRemove", "FALSE"), HoldCode.JOB_POLICY)

    def periodic(self, job: ClassAd, now: float) -> Verdict | None:
        status = job.get(attr.JOB_STATUS)
        if status == Status.REMOVED:
            return None
        if status == Status.HELD:
            return self._while_held(job, now)
        if status in ACTIVE:
            job = _with_current_run(job, now)
            if verdict := self._while_running(job, now):
                return verdict
        if not self._enabled:
            return None
        if status == Status.COMPLETED:
            return self._fire("remove", job, _time_for_result(job, now))
        return _timer_remove(job, now) or self._fire("hold", job, now) or self._fire("remove", job, now)

    def check_frequency(self, job: ClassAd) -> CheckFrequency:
        """How often the job's periodic policy must be evaluated, in any status. Call again after an edit."""
        if not self._rules and not _has_any(job, _PERIODIC):
            return CheckFrequency.NONE
        present = {key for key in _PERIODIC if job.lookup(key) is not None}
        if "timerremove" in present:
            return CheckFrequency.ALWAYS
        level = (
            CheckFrequency.RUNNING
            if present & _TIME_LIMITS
            else CheckFrequency.ON_CHANGE
            if present & _RETRIES
            else CheckFrequency.NONE
        )
        for action, name in _ATTRIBUTES.items():
            if isinstance(when := job.get(name), Expr):
                level = max(level, _check_frequency(action, when, job))
            elif is_true(when):
                level = max(level, CheckFrequency.ON_CHANGE)
        for rule in self._rules:
            level = max(level, _check_frequency(rule.action, rule.when, job))
        return level

    def release_rules(self, job: ClassAd, now: float) -> list[Expr]:
        """The expressions that would release a held job if they were true."""
        if not self._enabled or self._stays_held(job, now):
            return []
        own = Expr.of(job.get(_ATTRIBUTES["release"]))
        return [own, *(rule.when for rule in self._rules if rule.action == "release")]

    def _while_running(self, job: ClassAd, now: float) -> Verdict | None:
        verdict = _over_duration(job, now, now) or _over_queue_limit(job, now)
        return verdict or (self._fire("vacate", job, now) if self._enabled else None)

    def _while_held(self, job: ClassAd, now: float) -> Verdict | None:
        code = job.integer(attr.HOLD_REASON_CODE, now, 0)
        if retry := retry_larger(job, code, job.integer(attr.HOLD_REASON_SUBCODE, now, 0), now):
            return retry._replace(action="release")
        is_copy = RESTORED_COPY_MARK in job and job.get(attr.HOLD_REASON) == RESTORED_COPY_REASON
        if code == HoldCode.SPOOLING_INPUT or is_copy or not self._enabled:
            return None
        timer = _timer_remove(job, now)
        if timer and timer.action == "remove":
            return timer
        release = None if self._stays_held(job, now) else self._fire("release", job, now)
        return release or self._fire("remove", job, now)

    def _stays_held(self, job: ClassAd, now: float) -> bool:
        is_by_user = job.integer(attr.HOLD_REASON_CODE, now, 0) == HoldCode.USER_REQUEST
        return is_by_user or 0 <= self._max_releases <= job.integer("NumHolds", now, 0)

    def _fire(self, action: Action, job: ClassAd, now: float) -> Verdict | None:
        if verdict := _own_verdict(action, _ATTRIBUTES[action], job, now):
            return verdict
        for rule in self._rules:
            if rule.action == action and is_true(rule.when.evaluate(job, None, now)):
                return _system_verdict(rule, job, now)
        return None


def stays_in_queue(job: ClassAd, now: float) -> bool:
    """Whether a completed or removed job is still listed."""
    return job.boolean("LeaveJobInQueue", _time_for_result(job, now), False)


def is_unfetched(job: ClassAd) -> bool:
    """Whether a spooled job has completed, and its outputs have not been fetched since."""
    is_fetched = job.integer("StageOutFinish", 0, -1) >= job.integer("CompletionDate", 0, 0)
    return job.get(attr.JOB_STATUS) == Status.COMPLETED and is_spooled(job) and not is_fetched


def seconds_left_in_queue(job: ClassAd, now: float) -> int | None:
    """For how long a completed job is still listed, or None if that is over a month."""
    left_s = bisect_left(range(_MONTH_S), True, key=lambda later_s: not stays_in_queue(job, now + later_s))
    return left_s if left_s < _MONTH_S else None


def _time_for_result(job: ClassAd, now: float) -> float:
    """The time by which a finished job is kept. A spooled result ages only by time that really passed."""
    shift_s = shift_of(job, "CompletionDate")
    return now - shift_s if shift_s and is_spooled(job) else now


def outgrown_resource(code: int, subcode: int) -> str | None:
    """The resource, "Memory" or "Disk", of which a job that is held with these codes used too much."""
    is_by_node = code in (HoldCode.JOB_OUT_OF_RESOURCES, HoldCode.STARTD_HELD_JOB)
    return _RESOURCE_BY_SUBCODE.get(subcode) if is_by_node else None


def retry_larger(job: ClassAd, code: int, subcode: int, now: float) -> Verdict | None:
    """A requeue with the next retry_request_memory or _disk size, if that can replace this hold."""
    if (resource := outgrown_resource(code, subcode)) is None:
        return None
    request = f"Request{resource}"
    sizes = job.evaluate(f"Retry{request}", now)
    present = job.integer(request, now, 0)
    for size in sizes if isinstance(sizes, list) else [sizes]:
        if isinstance(size, int | float) and present + 1 <= size < 2**63:
            reason = f"The job went over its {request} of {present}, and is tried again with {int(size)}"
            return Verdict("requeue", reason, code, subcode, {request: int(size)})
    return None


def retry_plugin(job: ClassAd, hold: Verdict, now: float) -> Verdict | None:
    """A vacate in place of this hold, if a transfer plug-in was at fault and the job has retries left.

    HTCondor retries without end, which leaves a job that no node can serve idle with no visible cause.
    """
    is_transfer = hold.code in (HoldCode.TRANSFER_INPUT_ERROR, HoldCode.TRANSFER_OUTPUT_ERROR)
    if not is_transfer or hold.subcode not in tuple(PluginFault):
        return None
    vacates = job.evaluate("NumVacatesByReason", now)
    earlier = vacates.integer(HoldCode.name_of(hold.code), now, 0) if isinstance(vacates, ClassAd) else 0
    return hold._replace(action="vacate") if earlier < MAX_PLUGIN_RETRIES else None


def _system_rules(config: Config, action: Action) -> Iterable[_SystemRule]:
    word = action.upper()
    names = settings.SYSTEM_PERIODIC_NAMES.named(word)
    for rule in (*(f"{word}_{name}" for name in config[names] if name.upper() != "NAMES"), word):
        row = settings.SYSTEM_PERIODIC.named(rule)
        when = config[row]
        if when is not None and not _is_constant_false(when):
            reason = config[settings.SYSTEM_PERIODIC_REASON.named(rule)]
            subcode = config[settings.SYSTEM_PERIODIC_SUBCODE.named(rule)]
            yield _SystemRule(action, when, config.text(row.name) or "", reason, subcode)


def _has_any(job: ClassAd, keys: frozenset[str]) -> bool:
    return not job.attrs.keys().isdisjoint(keys) or (job.parent is not None and _has_any(job.parent, keys))


def _is_constant_false(when: Expr) -> bool:
    return isinstance(when.node, nodes.Literal) and not is_true(when.node.value)


def _check_frequency(action: Action, when: Expr, job: ClassAd) -> CheckFrequency:
    if _is_constant_false(when):
        return CheckFrequency.NONE
    if not (when.volatile or when.opaque):
        reads = job.reads(key for _, key in when.analysis.dependencies)
        if not (reads.volatile or reads.opaque):
            return (
                CheckFrequency.ON_CHANGE if reads.own.isdisjoint(_RUNNING_TOTALS) else CheckFrequency.RUNNING
            )
    return (
        CheckFrequency.RUNNING
        if action == "vacate" or _only_while_running(when.node)
        else CheckFrequency.ALWAYS
    )


def _only_while_running(node: nodes.Node) -> bool:
    """Whether the expression is guarded by `JobStatus == 2`, as most that read the time are."""
    match nodes.bare(node):
        case nodes.Logical(operator, terms):
            return (any if operator == "&&" else all)(map(_only_while_running, terms))
        case nodes.Binary("==" | "=?=", nodes.Reference(key="jobstatus", scope="" | "my"), nodes.Literal(2)):
            return True
    return False


def _own_verdict(action: Action, name: str, job: ClassAd, now: float) -> Verdict | None:
    if not is_true(job.evaluate(name, now)):
        return None
    reason = job.string(f"{name}Reason", now, "") or _own_reason(job, name, "TRUE")
    return Verdict(action, reason, HoldCode.JOB_POLICY, job.integer(f"{name}SubCode", now, 0))


def _own_reason(job: ClassAd, name: str, value: str) -> str:
    text = printable(unparse(job[name], old=True))
    return f"The job attribute {name} expression '{text}' evaluated to {value}"


def _system_verdict(rule: _SystemRule, job: ClassAd, now: float) -> Verdict:
    # Under names that no job can have, the two are evaluated and converted as the job's own would be.
    details = ClassAd({"<reason>": rule.reason, "<subcode>": rule.subcode}, parent=job)
    reason = details.string("<reason>", now, "") or (
        f"The system macro SYSTEM_PERIODIC_{rule.action.upper()} expression '{rule.text}' evaluated to TRUE"
    )
    return Verdict(rule.action, reason, HoldCode.SYSTEM_POLICY, details.integer("<subcode>", now, 0))


def _timer_remove(job: ClassAd, now: float) -> Verdict | None:
    if job.lookup("timerremove") is None:
        return None
    deadline = job.integer("TimerRemove", now, None)
    if deadline is None:
        return Verdict("hold", _own_reason(job, "TimerRemove", "UNDEFINED"), HoldCode.JOB_POLICY_UNDEFINED)
    if 0 <= deadline < int(now):
        return Verdict("remove", _own_reason(job, "TimerRemove", "TRUE"), HoldCode.JOB_POLICY)
    return None


def _with_current_run(job: ClassAd, now: float) -> ClassAd:
    """A copy of the ad whose time totals include the current run and suspension, as policy expects."""
    seen = job.copy()
    running_s = int(now) - shifted_date(job, attr.JOB_CURRENT_START_DATE, now, int(now))
    seen[attr.REMOTE_WALL_CLOCK_TIME] = job.real(attr.REMOTE_WALL_CLOCK_TIME, now, 0.0) + running_s
    if job.get(attr.JOB_STATUS) == Status.SUSPENDED:
        suspended_s = int(now) - shifted_date(job, "LastSuspensionTime", now, int(now))
        seen["CumulativeSuspensionTime"] = job.real("CumulativeSuspensionTime", now, 0.0) + suspended_s
    return seen


def _end_of_run(job: ClassAd, now: float) -> float:
    """When the run ended. Time that its result spent waiting for the schedd is not charged to the job."""
    started = shifted_date(job, attr.JOB_CURRENT_START_DATE, now, now)
    return min(now, started + job.real("ActivationDuration", now, now))


def _over_duration(job: ClassAd, now: float, ran_until: float) -> Verdict | None:
    started = shifted_date(job, attr.JOB_CURRENT_START_DATE, now, None)
    if started is None:
        return None
    limit = job.integer("AllowedJobDuration", now, None)
    if limit is not None and ran_until - started >= limit:
        return Verdict(
            "hold",
            f"The job exceeded allowed job duration of {_format_duration(limit)}",
            HoldCode.JOB_DURATION_EXCEEDED,
        )
    limit = job.integer("AllowedExecuteDuration", now, None)
    if limit is None or (executing := shifted_date(job, "JobCurrentStartExecutingDate", now, -1)) < started:
        return None
    # Each checkpoint that is sent back starts the count afresh.
    if int(ran_until) - max(executing, shifted_date(job, "TransferOutFinished", now, 0)) > limit:
        reason = f"The job exceeded allowed execute duration of {_format_duration(limit)}"
        return Verdict("hold", reason, HoldCode.JOB_EXECUTE_EXCEEDED)
    return None


def _over_queue_limit(job: ClassAd, now: float) -> Verdict | None:
    """The hold for exceeding a queue's MAX_RUNTIME. Suspended time is excluded, or RUN_WINDOW would use it
    up.
    """
    limit = job.integer("QueueMaxRuntime", now, None)
    if limit is None or job.get(attr.JOB_STATUS) == Status.SUSPENDED:
        return None
    suspended_s = job.real("UncommittedSuspensionTime", now, 0.0)
    if now - shifted_date(job, attr.JOB_CURRENT_START_DATE, now, now) - suspended_s < limit:
        return None
    rule = f"QUEUE_{job.string('BatchQueue', now, '')}_MAX_RUNTIME"
    return Verdict(
        "hold",
        f"The job exceeded its queue's limit of {_format_duration(limit)} ({rule})",
        HoldCode.JOB_DURATION_EXCEEDED,
    )


def _format_duration(seconds: int) -> str:
    """Format a duration as HTCondor does: 00:05, 1:00:00 or 2+00:00:00."""
    days, rest = divmod(max(seconds, 0), 86_400)
    text = f"{days}+{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return text.lstrip("0+").removeprefix(":")
