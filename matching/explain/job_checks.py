"""Checks of a job before it is submitted: mistakes in its policy, requests, arguments and files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from roost.base.spelling import nearest
from roost.base.text import split_list
from roost.classads import UNDEFINED, ClassAd, Expr, Value, is_true, nodes
from roost.classads.references import BUILT_IN_NAMES, free_references
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_of, environment_of
from roost.jobs.cron import CRON_ATTRIBUTES, next_cron_time
from roost.jobs.file_transfer import is_url, without_secrets
from roost.jobs.provenance import may_lack_unit
from roost.jobs.status import Status

from ..feasibility import Feasibility, TooCostly, needs_machine
from .expression_checks import COUNTERS, SET_LATER, comparisons, unquoted, wrong_calls
from .failed.exit_causes import CRLF_FIX, SHEBANG_FIX
from .findings import Finding
from .idle.clause_repairs import ClauseRepairer
from .idle.origins import URL_SCHEME_FIX, origin_of
from .wording import size, written

MANY_STARTS = 100_000
DEFERRAL_GRACE_S = 60
_POLICY = {
    "OnExitHold": "on_exit_hold",
    "OnExitRemove": "on_exit_remove",
    "PeriodicHold": "periodic_hold",
    "PeriodicRelease": "periodic_release",
    "PeriodicRemove": "periodic_remove",
}
CHECKED_ATTRIBUTES = (*map(str.lower, _POLICY), "cmd", "deferraltime", *sorted(CRON_ATTRIBUTES))
"""Jobs that differ in one of these attributes may get different findings."""
_SHELL_OPERATORS = frozenset({">", ">>", "<", "|", "&&", "2>", "2>&1"})
_SHELLS = ("/sh", "/bash", "/dash", "/zsh", "/ssh")
_OWN_MACROS = ("dollardollar", "condorscratchdir", "assigned")
"""The prefixes of the $$() macros that are defined only once the job has its slot."""
_FOR_WINDOWS = (".bat", ".cmd", ".ps1", ".vbs")
_PROGRAM_STARTS = (b"#!", b"\x7fELF")


def job_problems(job: ClassAd, slots: Sequence[ClassAd], now: float) -> list[Finding]:
    tests = (
        _missed_signals,
        _endless,
        _policy_mistakes,
        _start_problems,
        _requests,
        _arguments,
        _environment,
    )
    found = [finding for test in tests for finding in test(job, now)]
    if slots and needs_machine(job):
        found += _url_schemes(job, slots, now)
        feasibility = Feasibility(job, slots, now)
        with suppress(TooCostly):  # `obstacles` reports that.
            found += [*_machine_macros(feasibility), *_expressions(feasibility), *_bare_words(feasibility)]
    return found


def _value_after_exit(job: ClassAd, rule: object, code: int | None, now: float, starts: int = 1) -> Value:
    """A rule's value once a run has ended with this code, or by a signal."""
    ending = {attr.EXIT_SIGNAL: 9} if code is None else {attr.EXIT_CODE: code % 256}
    ended = ClassAd({**ending, **dict.fromkeys(COUNTERS, starts), attr.EXIT_BY_SIGNAL: code is None}, job)
    return Expr.of(rule).evaluate(ended, None, now)


def _missed_signals(job: ClassAd, now: float) -> Iterator[Finding]:
    """Exit policy that catches every failing exit code, but is undefined for a job killed by a signal."""
    good = job.integer("JobSuccessExitCode", now, 0)
    hold, remove = job.get("OnExitHold"), job.get("OnExitRemove")
    why = ["A job that is killed by a signal has no ExitCode, so this is undefined for it."]

    def misses(rule: object, on_failure: bool) -> bool:
        answers = [_value_after_exit(job, rule, code, now) for code in (good + 1, good + 2, None)]
        return answers == [on_failure, on_failure, UNDEFINED]

    if misses(hold, True):
        fix = f"on_exit_hold = ExitBySignal || ({written(hold)})"
        yield Finding(
            "misses_signal", f"on_exit_hold = {written(hold)} misses a job that is killed.", why, fix
        )
    if misses(remove, False):
        rule = Expr.of(remove).node
        if "JobMaxRetries" in job and isinstance(rule, nodes.Logical):
            rule = rule.terms[-1]  # Submit wrote the terms before it.
        own = written(Expr(nodes.bare(rule)))
        text = f"The rule {own} does not retry a job that is killed."
        yield Finding("misses_signal", text, why, f"Write ({own}) =?= true")


def _endless(job: ClassAd, now: float) -> Iterator[Finding]:
    if job.get("PeriodicRelease") is True:
        text = "periodic_release = true releases a job that can never succeed again and again, for ever."
        yield Finding("endless", text, fix="periodic_release = NumHolds < 5")
    remove, good = job.get("OnExitRemove"), job.integer("JobSuccessExitCode", now, 0)
    has_limit = any(isinstance(job.get(name), Expr) for name in ("PeriodicRemove", "PeriodicHold"))
    if has_limit or Expr.of(remove).volatile or any(name in job for name in CRON_ATTRIBUTES):
        return
    for code, which in ((good, "even a job that succeeds"), (good + 1, "a job that always fails")):
        is_held = is_true(_value_after_exit(job, job.get("OnExitHold"), code, now, MANY_STARTS))
        if _value_after_exit(job, remove, code, now, MANY_STARTS) is False and not is_held:
            text = f"on_exit_remove = {written(remove)} runs {which} again and again, for ever."
            yield Finding("endless", text, fix="Set a limit: max_retries = 5")
            return


def _policy_mistakes(job: ClassAd, now: float) -> Iterator[Finding]:
    known = ClassAd(dict.fromkeys((*SET_LATER, *BUILT_IN_NAMES), True), job)
    for attribute, command in _POLICY.items():
        expr = Expr.of(job.get(attribute))
        for mistake in wrong_calls(expr, job, now):
            yield Finding(mistake.kind, f"{command} is an error. {mistake.text}")
        for word, status in _status_words(expr):
            text = f"{command} compares JobStatus, which is a number, with {word}."
            yield Finding("wrong_type", text, fix=f"Write {status:d} for {word}")
        for node in free_references(expr.node):
            if node.name not in known and (meant := nearest(node.name, known.keys())):
                text = f"{command} reads {node.name}, which no job has."
                yield Finding("misspelt", text, fix=f"Write {meant}")
    for attribute, verb in (("PeriodicRemove", "removed"), ("PeriodicHold", "held")):
        if job.boolean(attribute, now, False):
            text = (
                f"{_POLICY[attribute]} = {written(job[attribute])} is true already: the job would be {verb}."
            )
            rule = Expr.of(job[attribute])
            is_about_runs = rule.volatile and all(name != "jobstatus" for _, name in rule.references)
            fix = "Limit it to running jobs: JobStatus == 2 && ..." * is_about_runs
            yield Finding("policy", text, fix=fix, fatal=True)


def _status_words(expr: Expr) -> Iterator[tuple[str, Status]]:
    for _, _, attribute, other in comparisons(expr):
        match attribute.key, other:
            case "jobstatus", nodes.Literal(str(word)) | nodes.Reference(word) if (
                word.upper() in Status.__members__
            ):
                yield written(Expr(other)), Status[word.upper()]


def _start_problems(job: ClassAd, now: float) -> Iterator[Finding]:
    if job.get(attr.JOB_STATUS) == Status.HELD:
        yield Finding("held", "With hold = true, it waits until it is released.")
    try:
        next_cron_time(job, now)
    except ValueError as error:
        yield Finding("deferral", "Its schedule is not valid, so it would be held.", [str(error)], fatal=True)
    moment = job.integer("DeferralTime", now, None)
    is_repeated = any(name in job for name in CRON_ATTRIBUTES)
    if (
        moment is not None
        and not is_repeated
        and moment + job.integer("DeferralWindow", now, 0) < now - DEFERRAL_GRACE_S
    ):
        text = f"deferral_time = {moment} has passed, so the job would be held. It counts seconds since 1970."
        yield Finding("deferral", text, fix="For an hour from now: deferral_time = QDate + 3600", fatal=True)


def _requests(job: ClassAd, now: float) -> Iterator[Finding]:
    memory, disk = job.get(attr.REQUEST_MEMORY), job.get(attr.REQUEST_DISK)
    if isinstance(memory, int) and memory < 1024 and may_lack_unit(job, "Memory"):
        fix = f"With no unit it counts MB. You may mean request_memory = {memory} GB"
        yield Finding("wrong_unit", f"It asks for only {memory} MB of memory.", fix=fix)
    if isinstance(disk, int) and disk < (needed := job.integer("DiskUsage", now, 0)):
        text = (
            f"It asks for {size(disk, 'KB')} of disk, and its program and inputs take {size(needed, 'KB')}."
        )
        yield Finding(
            "wrong_unit", text, fix=f"Ask for more than that, as in request_disk = {needed // 1024 + 2} MB"
        )


def _arguments(job: ClassAd, now: float) -> Iterator[Finding]:
    try:
        words = arguments_of(job, now)
    except ValueError as error:
        yield Finding("wrong_arguments", f"Its arguments cannot be read: {error}", fatal=True)
        return
    for_a_shell = (word for word in words if word in _SHELL_OPERATORS or word.startswith(("~/", "$HOME/")))
    if not job.string(attr.CMD, now, "").endswith(_SHELLS) and (word := next(for_a_shell, None)):
        text = f"No shell reads `arguments`, so the program gets {word} just as it stands."
        fix = "Use `input` and `output`, or put the command in a script."
        yield Finding(
            "no_shell", text, fix=fix if word in _SHELL_OPERATORS else "Write $ENV(HOME) for your home."
        )


def _environment(job: ClassAd, now: float) -> Iterator[Finding]:
    with suppress(ValueError):
        for name, value in environment_of(job, now).items():
            if name.endswith("PATH") and (found := re.search(r"\$\{?(\w*PATH|HOME)\b\}?", value)):
                text = f"No shell reads `environment`, so {name} holds {found[0]} just as it stands."
                yield Finding("no_shell", text, fix=f"Write $ENV({found[1]}) for its value where you submit.")


def _url_schemes(job: ClassAd, slots: Sequence[ClassAd], now: float) -> Iterator[Finding]:
    """With IF_NEEDED, a machine that shares the job's files matches whatever its schemes are."""
    if job.string("ShouldTransferFiles", now, "").upper() != "IF_NEEDED":
        return
    lists = {slot.string("HasFileTransferPluginMethods", now, "").lower() for slot in slots}
    known = {scheme for each in lists for scheme in split_list(each)}
    for scheme in split_list(job.string("WantTransferPluginMethods", now, "").lower()):
        if scheme not in known:
            text = f"No machine can transfer its {scheme}:// URLs."
            yield Finding("url_scheme", text, fix=URL_SCHEME_FIX, fatal=True)


def _bare_words(feasibility: Feasibility) -> Iterator[Finding]:
    for name, value in feasibility.job.items():
        if isinstance(value, Expr) and not name.lower().startswith(("request", "requirements", "rank")):
            for mistake in unquoted(nodes.Reference(name), feasibility.job, feasibility.slots[0]):
                if not any(written(value) in slot for slot in feasibility.slots):
                    yield Finding(mistake.kind, mistake.text, fix=mistake.fix)


def _expressions(feasibility: Feasibility) -> Iterator[Finding]:
    repairer, job = ClauseRepairer(feasibility), feasibility.job
    for condition in feasibility.job_conditions:
        is_about_job = (
            condition.side == "job"
            and not origin_of(condition, job)
            and not feasibility.references(condition).slot
        )
        if is_about_job and feasibility.holds(condition, feasibility.slots[0]):
            for mistake in repairer.shadowed(condition.clause):
                text = f"{written(condition.clause)} holds on any machine. {mistake.text}"
                yield Finding("shadowed", text, fix=f"Write TARGET.{written(Expr(mistake.node))}")
    rank = job.get("Rank")
    if isinstance(rank, Expr) and all(
        job.real("Rank", feasibility.now, None, s) is None for s in feasibility.slots
    ):
        repaired, mistakes = repairer.repair(rank)
        text = f"rank = {written(rank)} is a number on no machine, so it has no effect."
        fix = f"Write rank = {written(repaired)}" if repaired != rank else ""
        yield Finding("rank", text, [mistake.text for mistake in mistakes], fix)


def _machine_macros(feasibility: Feasibility) -> Iterator[Finding]:
    texts = (value for _, value in feasibility.job.items() if isinstance(value, str))
    for name in dict.fromkeys(name for text in texts for name in re.findall(r"\$\$\((\w+)\)", text)):
        if not name.lower().startswith(_OWN_MACROS) and not any(
            name in ad for ad in (feasibility.job, *feasibility.slots)
        ):
            meant = nearest(name, feasibility.slots[0].keys())
            fix = f"Write $$({meant})" if meant else f"Give it a default: $$({name}:VALUE)"
            text = f"No machine defines the {name} of $$({name}), so the job would be held."
            yield Finding("undefined", text, fix=fix, fatal=True)


def shared_outputs(jobs: Sequence[ClassAd], now: float) -> Iterator[Finding]:
    for attribute, command in (("Out", "output"), ("Err", "error")):
        files = Counter(
            (job.string(attr.IWD, now, ""), job.string(attribute, now, "/dev/null")) for job in jobs
        )
        for (_, name), count in files.most_common(2):
            if count > 1 and not name.startswith("/dev/") and "$$" not in name:
                shown = without_secrets(name) if is_url(name) else name
                text = f"{count:,} jobs have {command} = {shown}, and would overwrite one another's."
                yield Finding("shared_output", text, fix="Put $(Process) in the name.")
                break


def executable_problems(name: str, start: bytes) -> Iterator[Finding]:
    """Why an executable could not start, judging by `start`, its first bytes."""
    if name.lower().endswith(_FOR_WINDOWS):
        return
    if start.startswith(b"\xef\xbb\xbf#!"):
        text = f"{name} starts with a byte-order mark, which hides its #! line."
        yield Finding("no_shebang", text, fix="Save it as UTF-8 with no BOM.", fatal=True)
    elif start.startswith(b"#!") and start.partition(b"\n")[0].endswith(b"\r"):
        yield Finding("crlf", f"{name} has Windows (CRLF) line ends.", fix=CRLF_FIX, fatal=True)
    elif not start.startswith(_PROGRAM_STARTS) and b"\0" not in start:
        yield Finding(
            "no_shebang", f"{name} has no #! line, so it cannot start.", fix=SHEBANG_FIX, fatal=True
        )
