"""What would go wrong with a job that matches: in its policy, its requests, its arguments and its files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...classads import UNDEFINED, ClassAd, Expr, Value, is_true
from ...classads.references import BUILT_IN_NAMES, free_references
from ...jobs.arguments import arguments_of
from ..feasibility import Survey, TooCostly, needs_machine
from .failures import SHEBANG_FIX
from .findings import Finding
from .repairs import Repairer, wrong_calls
from .wording import nearest, written

TINY_MEMORY_MIB = 8
MANY_STARTS = 100_000
_POLICY = {
    "OnExitHold": "on_exit_hold",
    "OnExitRemove": "on_exit_remove",
    "PeriodicHold": "periodic_hold",
    "PeriodicRelease": "periodic_release",
    "PeriodicRemove": "periodic_remove",
}
_COUNTERS = ("NumJobStarts", "NumShadowStarts", "NumJobCompletions", "JobRunCount", "NumJobMatches")
_SET_LATER = (
    *_COUNTERS,
    *("ExitCode", "ExitSignal", "ExitBySignal", "ExitStatus", "JobStatus", "LastJobStatus", "NumHolds"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "LastHoldReason", "LastHoldReasonCode", "QDate"),
    *("EnteredCurrentStatus", "JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
    *("RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu", "MemoryUsage", "ResidentSetSize", "CpusUsage"),
    *("RemoteHost", "LastRemoteHost", "CompletionDate", "LastRemoteWallClockTime", "NumShadowExceptions"),
    *("CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "LastHoldReasonSubCode", "JobLastStartDate"),
)
_SHELL_OPERATORS = frozenset({">", ">>", "<", "|", "&&", "2>", "2>&1"})
_OWN_MACROS = ("dollardollar", "condorscratchdir")
_PROGRAM_STARTS = (b"#!", b"\x7fELF")


def traps(job: ClassAd, slots: Sequence[ClassAd], now: float) -> list[Finding]:
    found = [*_exit_policy(job, now), *_policy_mistakes(job, now), *_requests(job, now), *_shell(job, now)]
    if slots and needs_machine(job):
        survey = Survey(job, slots, now)
        with suppress(TooCostly):  # `obstacles` reports that.
            found += [*_machine_macros(survey), *_expressions(survey)]
    return found


def _exit_policy(job: ClassAd, now: float) -> Iterator[Finding]:
    def after(attribute: str, code: int | None, starts: int = 1) -> Value:
        """The policy's value once a run has ended with this code, or by a signal."""
        ending = {"ExitSignal": 9} if code is None else {"ExitCode": code}
        counts = dict.fromkeys(_COUNTERS, starts)
        return ClassAd({**ending, **counts, "ExitBySignal": code is None}, job).evaluate(attribute, now)

    good = job.integer("JobSuccessExitCode", now, 0)
    hold, remove = written(job.get("OnExitHold")), written(job.get("OnExitRemove"))
    why = ["A job that is killed by a signal has no ExitCode, so this is undefined for it."]
    if is_true(after("OnExitHold", good + 1)) and after("OnExitHold", None) is UNDEFINED:
        fix = f"on_exit_hold = ExitBySignal || ({hold})"
        yield Finding("misses_signal", f"on_exit_hold = {hold} misses a job that is killed.", why, fix)
    retries = after("OnExitRemove", good + 1) is False
    if retries and after("OnExitRemove", None) is UNDEFINED:
        fix = f"on_exit_remove = !ExitBySignal && ({remove})"
        yield Finding(
            "misses_signal", f"on_exit_remove = {remove} does not retry a job that is killed.", why, fix
        )
    if Expr.of(job.get("OnExitRemove")).volatile or isinstance(job.get("PeriodicRemove"), Expr):
        return
    if after("OnExitRemove", good + 1, MANY_STARTS) is False and not is_true(after("OnExitHold", good + 1)):
        text = f"on_exit_remove = {remove} runs a job that always fails again and again, for ever."
        yield Finding("endless", text, fix="Set a limit: max_retries = 5")
    elif "CronMinute" not in job and all(
        after("OnExitRemove", c, MANY_STARTS) is False for c in (good, None)
    ):
        yield Finding("endless", f"on_exit_remove = {remove} runs even a job that succeeds for ever.")


def _policy_mistakes(job: ClassAd, now: float) -> Iterator[Finding]:
    known = ClassAd(dict.fromkeys((*_SET_LATER, *BUILT_IN_NAMES), True), job)
    for attribute, command in _POLICY.items():
        expr = Expr.of(job.get(attribute))
        for mistake in wrong_calls(expr, job, now):
            yield Finding(mistake.kind, f"{command} is an error. {mistake.text}")
        for node in free_references(expr.node):
            if node.name not in known and (meant := nearest(node.name, known.keys(), 0.85)):
                text = f"{command} reads {node.name}, which no job has."
                yield Finding("misspelt", text, fix=f"Write {meant}")
    for attribute, deed in (("PeriodicRemove", "removed"), ("PeriodicHold", "held")):
        if job.boolean(attribute, now, False):
            text = (
                f"{_POLICY[attribute]} = {written(job[attribute])} is true already: the job would be {deed}."
            )
            yield Finding("policy", text, fix="Limit it to running jobs: JobStatus == 2 && ...", fatal=True)
    if job.get("PeriodicRelease") is True:
        text = "periodic_release = true releases a job that can never succeed again and again, for ever."
        yield Finding("endless", text, fix="periodic_release = NumHolds < 5")


def _requests(job: ClassAd, now: float) -> Iterator[Finding]:
    memory, disk = job.get("RequestMemory"), job.get("RequestDisk")
    if isinstance(memory, int) and 0 < memory <= TINY_MEMORY_MIB:
        text = f"request_memory = {memory} asks for {memory} MB."
        yield Finding("wrong_unit", text, fix=f"You may mean request_memory = {memory} GB")
    if isinstance(disk, int) and disk < (needed := job.integer("DiskUsage", now, 0)):
        text = f"request_disk = {disk} asks for {disk} KB, and the program and its inputs take {needed} KB."
        yield Finding("wrong_unit", text, fix=f"Give a unit, as in request_disk = {disk} MB")


def _shell(job: ClassAd, now: float) -> Iterator[Finding]:
    try:
        words = arguments_of(job, now)
    except ValueError as error:
        yield Finding("wrong_arguments", f"Its arguments cannot be read: {error}", fatal=True)
        return
    for word in words:
        if word in _SHELL_OPERATORS or word.startswith(("~/", "$HOME/")):
            text = f"No shell reads `arguments`, so the program gets {word} just as it stands."
            yield Finding("no_shell", text, fix="Use `input` and `output`, or put the command in a script.")
            return


def _expressions(survey: Survey) -> Iterator[Finding]:
    repairer, job = Repairer(survey), survey.job
    for demand in survey.demands:
        is_about_job = demand.side == "job" and not survey.reach(demand).slot
        if is_about_job and survey.holds(demand, survey.slots[0]):
            for mistake in repairer.shadowed(demand.clause):
                text = f"{written(demand.clause)} holds on any machine. {mistake.text}"
                yield Finding("shadowed", text, fix=f"Write TARGET.{written(Expr(mistake.node))}")
    rank = job.get("Rank")
    if isinstance(rank, Expr) and all(job.real("Rank", survey.now, None, s) is None for s in survey.slots):
        repaired, mistakes = repairer.repair(rank)
        text = f"rank = {written(rank)} is a number on no machine, so it has no effect."
        fix = f"Write rank = {written(repaired)}" if repaired != rank else ""
        yield Finding("rank", text, [mistake.text for mistake in mistakes], fix)


def _machine_macros(survey: Survey) -> Iterator[Finding]:
    texts = (value for _, value in survey.job.items() if isinstance(value, str))
    for name in dict.fromkeys(name for text in texts for name in re.findall(r"\$\$\((\w+)\)", text)):
        if name.lower() not in _OWN_MACROS and not any(name in ad for ad in (survey.job, *survey.slots)):
            meant = nearest(name, survey.slots[0].keys())
            fix = f"Write $$({meant})" if meant else f"Give it a default: $$({name}:VALUE)"
            text = f"No machine defines the {name} of $$({name}), so the job would be held."
            yield Finding("undefined", text, fix=fix, fatal=True)


def shared_outputs(jobs: Sequence[ClassAd], now: float) -> Iterator[Finding]:
    for attribute, command in (("Out", "output"), ("Err", "error")):
        files = Counter((job.string("Iwd", now, ""), job.string(attribute, now, "/dev/null")) for job in jobs)
        for (_, name), count in files.most_common(2):
            if count > 1 and name != "/dev/null" and "$$" not in name:
                text = f"{count:,} jobs have {command} = {name}, and would overwrite one another's."
                yield Finding("shared_output", text, fix="Put $(Process) in the name.")
                break


def program_traps(name: str, start: bytes) -> Iterator[Finding]:
    """`start` is the first bytes of the job's executable."""
    if start.startswith(b"\xef\xbb\xbf#!"):
        text = f"{name} starts with a byte-order mark, which hides its #! line."
        yield Finding("no_shebang", text, fix="Save it as UTF-8 with no BOM.", fatal=True)
    elif not start.startswith(_PROGRAM_STARTS) and b"\0" not in start:
        yield Finding(
            "no_shebang", f"{name} has no #! line, so it cannot start.", fix=SHEBANG_FIX, fatal=True
        )
