"""condor_wait: wait until an event log shows its jobs to have ended. It needs no pool."""

import sys
import time

from roost.config.log_format import PLAIN
from roost.jobs.events import ENDINGS, Code, JobEvent, LogFollower, format_event

from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser, integer

PARSER = Parser(
    "condor_wait [options] LOG [CLUSTER[.PROC]]\n"
    "Wait until the jobs in an event log have ended, well or badly. Exits with 1 if time runs out.",
    Flag("w|ait", "SECONDS", "Give up after this long; 0 only reads what the log holds now"),
    Flag("n|um", "N", "Wait only until N jobs have ended"),
    Flag("event-id", "CODE", "Wait for an event with this number; -event-id:N waits for N of them"),
    Flag("all|events", help="Read to the end of the log, or until -wait is over"),
    Flag("s|tatus", help="Say when each job is submitted, starts and ends"),
    Flag("e|cho", help="Print each event; -echo:json and -echo:xml print them as ads"),
    Flag("l|og", "LOG", "Another way to name the log"),
    VERSION_FLAG,
    Flag("d|ebug"),
)

_STATUS_MESSAGES: dict[int, str] = {
    Code.SUBMIT: "submitted",
    Code.EXECUTE: "executing on host {}",
    Code.JOB_TERMINATED: "completed",
    Code.JOB_ABORTED: "aborted",
}
# With late materialization, the cluster counts as unfinished until its last job has been made.
_START_EVENTS = frozenset({Code.SUBMIT, Code.CLUSTER_SUBMIT})
_END_EVENTS = ENDINGS | {Code.CLUSTER_REMOVE}


class _WaitState:
    """What the log has shown so far of the jobs that are waited for."""

    def __init__(self, options: Options, job: tuple[int, ...]) -> None:
        self._job = job
        self._echo = options.last("echo")
        self._status = "status" in options
        self._endless = "allevents" in options
        self._unfinished: set[tuple[int, int]] = set()
        self._counted: frozenset[int] = ENDINGS
        self._seen = 0
        self._needed = options.integer("num")
        # HTCondor's own spelling, which scripts look for.
        self._success = f"Specifed number of jobs ({self._needed}) done."
        if awaited := options.last("event-id"):
            code, self._needed = (
                integer(awaited.values[0], "-event-id"),
                integer(awaited.suffix or "1", "-event-id:"),
            )
            self._counted, self._success = frozenset({code}), f"Got {self._needed} events of id {code}"
        if self._needed is not None and self._needed < 1:
            raise PARSER.error("-num must be greater than zero")

    def add(self, event: JobEvent) -> None:
        key = event.cluster, event.proc
        if key[: len(self._job)] != self._job:
            return
        if event.code in _START_EVENTS:
            self._unfinished.add(key)
        elif event.code in _END_EVENTS:
            self._unfinished.discard(key)
        self._seen += event.code in self._counted
        if self._echo:
            sys.stdout.write(_echoed(event, self._echo.suffix.lower()))
        if self._status and (message := _STATUS_MESSAGES.get(event.code)):
            print(f"{event.cluster}.{event.proc}.0", message.format(event.details.get("ExecuteHost")))

    def final_message(self) -> str | None:
        """The message to print if the wait is over, or else None."""
        if self._needed is not None:
            return self._success if self._seen >= self._needed else None
        return None if self._unfinished or self._endless else "All jobs done."


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    words = options.values("log") + options.words
    if not 1 <= len(words) <= 2:
        raise PARSER.error("condor_wait takes one log, and at most one job or cluster.")
    state = _WaitState(options, _job(words[1]) if words[1:] else ())
    timeout_s = options.integer("wait")
    if timeout_s is None and "allevents" in options:
        timeout_s = 0
    try:
        open(words[0], "rb").close()
    except OSError as error:
        print(f"Couldn't open {words[0]}: {error.strerror}", file=sys.stderr)
        return 1
    with LogFollower(words[0], details=bool(options.last("echo", "status"))) as log:
        return _wait(log, state, timeout_s)


def _wait(log: LogFollower, state: _WaitState, timeout_s: int | None) -> int:
    deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
    for event in log.read():
        state.add(event)
    while not (final_message := state.final_message()):
        if timeout_s == 0:
            return 0
        if (remaining_s := deadline - time.monotonic()) <= 0:
            print("Time expired.")
            return 1
        sys.stdout.flush()
        for event in log.wait(remaining_s):
            state.add(event)
    print(final_message)
    return 0


def _job(text: str) -> tuple[int, ...]:
    """A cluster, or a cluster and a proc. -1 stands for any."""
    try:
        numbers = [int(part) for part in text.split(".")[:2]]
    except ValueError:
        raise PARSER.error(f"Couldn't understand job number: {text}") from None
    return tuple(numbers[: numbers.index(-1)] if -1 in numbers else numbers)


def _echoed(event: JobEvent, style: str) -> str:
    return format_event(event, PLAIN.with_options(style) if style in ("json", "xml") else PLAIN)


main = command(run)
