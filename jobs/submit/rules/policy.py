"""Submit rules for holds, accounting, concurrency limits, retries, leases, deferral and dependencies."""

import re

from roost.base.text import split_list
from roost.classads import ParseError, parse
from roost.config.literals import to_integer
from roost.config.settings import submit as settings

from ... import attributes as attr
from ...status import Notification, Status, Universe
from ..draft import Draft
from ..values import operand, text_of, to_wire, unquoted

MIN_LEASE_S = 20
_DEFERRING = (
    "CronMinute",
    "CronHour",
    "CronDayOfMonth",
    "CronMonth",
    "CronDayOfWeek",
    "DeferralTime",
)

_DEFERRAL_MARGINS = (
    ("window", "DeferralWindow", 0),
    ("prep_time", "DeferralPrepTime", 300),
)


def status(job: Draft) -> None:
    hold, spool = job.boolean("hold"), job.context.spool
    job[attr.JOB_STATUS] = int(Status.IDLE)
    if hold and spool:
        raise job.error_at("hold", "Cannot set hold to 'true' when using -remote or -spool")
    if hold or spool:
        from ..holds import AWAITING_SPOOL, ON_REQUEST

        job.written.update(ON_REQUEST if hold else AWAITING_SPOOL)


def notification(job: Draft) -> None:
    word = (job.text("notification") or job.context[settings.JOB_DEFAULT_NOTIFICATION] or "never").upper()
    if word not in Notification.__members__:
        raise job.error_at("notification", "Notification must be 'Never', 'Always', 'Complete', or 'Error'")
    job["JobNotification"] = int(Notification[word])


def accounting(job: Draft) -> None:
    group, user = job.text("accounting_group"), job.text("accounting_group_user")
    if job.boolean("nice_user"):
        if group:
            job.warn("nice_user", "nice_user conflicts with accounting_group. nice_user will be ignored")
        group = group or job.context[settings.NICE_USER_ACCOUNTING_GROUP_NAME]
        job["MaxJobRetirementTime"] = 0
    for command, name in (("accounting_group", group), ("accounting_group_user", user)):
        if name and name.split() != [name]:
            raise job.error_at(command, f"Invalid {command}: {name}", expected="a name with no blanks")
    if group or user:
        user = job["AcctGroupUser"] = user or job.context.owner
        job["AccountingGroup"] = f"{group}.{user}" if group else user
    if group:
        job["AcctGroup"] = group


def concurrency_limits(job: Draft) -> None:
    command = "concurrency_limits"
    limits, expression = split_list(job.text(command).lower()), job.text("concurrency_limits_expr")
    if limits and expression:
        raise job.error_at(command, "concurrency_limits and concurrency_limits_expr can't be used together")
    for limit in limits:
        if not re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", limit, re.ASCII):
            raise job.error_at(
                command, f"Invalid concurrency limit '{limit}'", expected="NAME or NAME:AMOUNT"
            )
    if limits:
        job["ConcurrencyLimits"] = ",".join(sorted(limits))
    elif expression:
        job["ConcurrencyLimits"] = job.expression("concurrency_limits_expr", "ConcurrencyLimits", expression)


def retries(job: Draft) -> None:
    """max_retries, success_exit_code and retry_until are all ways to write on_exit_remove."""
    text = job.text("on_exit_remove")
    own = job.expression("on_exit_remove", "OnExitRemove", text) if text else None
    limit, success, until = (
        job.integer("max_retries"),
        job.integer("success_exit_code"),
        job.text("retry_until"),
    )
    if limit is None and success is None and not until:
        if own is not None:
            job["OnExitRemove"] = own
        return
    job["JobMaxRetries"] = job.context[settings.DEFAULT_JOB_MAX_RETRIES] if limit is None else limit
    job["OnExitHold"] = False
    if success is not None:
        job["JobSuccessExitCode"] = success
    clauses = [
        "NumJobCompletions > JobMaxRetries",
        "ExitCode =?= 0" if success is None else "ExitCode =?= JobSuccessExitCode",
    ]
    if until:
        stop_condition = job.expression("retry_until", "retry_until", until)
        code = None if parse(text_of(stop_condition)).references else to_integer(until)
        clauses.append(operand(stop_condition, "||") if code is None else f"ExitCode =?= {code}")
    if own is not None:
        clauses.append(operand(own, "||"))
    job["OnExitRemove"] = " || ".join(clauses).encode()


def lease(job: Draft) -> None:
    seconds = job.get("JobLeaseDuration")
    if seconds is None:
        text = job.context[settings.JOB_DEFAULT_LEASE_DURATION]
        if text and job.get(attr.JOB_UNIVERSE) == Universe.VANILLA:
            job["JobLeaseDuration"] = job.expression("job_lease_duration", "JobLeaseDuration", text)
    elif isinstance(seconds, int | float) and 0 < seconds < MIN_LEASE_S:
        problem = (
            f"JobLeaseDuration less than {MIN_LEASE_S} seconds is not allowed, using {MIN_LEASE_S} instead"
        )
        job.warn("job_lease_duration", problem)
        job["JobLeaseDuration"] = MIN_LEASE_S


def checkpoints(job: Draft) -> None:
    if job.has("SuccessCheckpointExitCode"):
        job["WantFTOnCheckpoint"] = True


def deferral(job: Draft) -> None:
    _seconds(job, "deferral_time", "DeferralTime")
    if not any(job.has(attribute) for attribute in _DEFERRING):
        return
    if job.get(attr.JOB_UNIVERSE) == Universe.SCHEDULER and job.has("DeferralTime"):
        problem = "DeferralTime does not work for scheduler universe jobs."
        raise job.error_at("deferral_time", problem, hint="Use the local universe, or start_after.")
    for margin, attribute, default in _DEFERRAL_MARGINS:
        job[attribute] = default
        _seconds(job, f"deferral_{margin}", attribute)
        _seconds(job, f"cron_{margin}", attribute)


def _seconds(job: Draft, command: str, attribute: str) -> None:
    text = job.text(command)
    if not text:
        return
    hint = "For a time of day or a date, use start_after." if command == "deferral_time" else ""
    problem = f"{command} = {text} is invalid, must eval to a non-negative integer."
    try:
        value = job[attribute] = to_wire(text)
    except ParseError:
        raise job.error_at(command, problem, hint=hint) from None
    if value == b"undefined" or not (isinstance(value, bytes) or (type(value) is int and value >= 0)):
        raise job.error_at(command, problem, hint=hint)


def start_after(job: Draft) -> None:
    text = unquoted(job.text("start_after"))
    if not text:
        return
    from ...times import read_time

    try:
        start = job["StartAfter"] = read_time(text, job.context.now, job.context.zone)
    except ValueError as error:
        raise job.error_at("start_after", f"start_after={text} is invalid: {error}.") from None
    if start < int(job.context.now):
        job.warn("start_after", f"start_after={text} has passed, so the job may start at once.")


def depends_on(job: Draft) -> None:
    text = unquoted(job.text("depends_on"))
    if not text:
        return
    from ...dependencies import format_dependencies, parse_dependencies

    try:
        job["DependsOn"] = format_dependencies(parse_dependencies(text))
    except ValueError as error:
        problem = f"depends_on={text} is invalid: {error}."
        raise job.error_at(
            "depends_on", problem, expected="afterok:12, afterany:13.0, afternotok:14"
        ) from None
