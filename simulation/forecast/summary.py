"""The figures of a run, in the form that --json prints."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from math import ceil

from msgspec import Struct

from .reasons import Reason
from .recorder import JobOutcome, Start
from .simulator import SimulationResult
from .swf import RecordedFigures


class Waits(Struct):
    """Statistics of the seconds from a job's submission to its first start."""

    mean: float = 0.0
    median: float = 0.0
    p90: float = 0.0
    max: float = 0.0


class UserSummary(Struct):
    name: str
    jobs: int
    completed: int
    core_s: float
    share: float
    wait_s: Waits
    finished_s: float


class NodeSummary(Struct):
    name: str
    cores: float
    starts: int
    wasted_starts: int
    core_s: float
    use: float


class Summary(Struct):
    config: str
    start: str
    seed: int
    jobs: int
    completed: int
    failed: int
    """Those of `completed` whose exit was not a success."""
    unfinished: int
    never_ran: int
    makespan_s: float
    cut_off: bool
    starts: int
    wasted_starts: int
    wasted_core_s: float
    use: float
    wait_s: Waits
    users: list[UserSummary]
    nodes: list[NodeSummary]
    never_ran_reasons: list[Reason]
    unfinished_reasons: list[Reason]
    recorded: list[RecordedFigures]


def summarize(result: SimulationResult, config: str, seed: int) -> Summary:
    jobs, starts = result.jobs, result.starts
    makespan_s = round(result.cut_off_s or max((start.ended_s for start in starts), default=0.0), 2)
    return Summary(
        config,
        datetime.fromtimestamp(result.start).astimezone().isoformat(),
        seed,
        len(jobs),
        _completed(jobs),
        failed=sum(job.status == "failed" for job in jobs),
        unfinished=sum(reason.jobs for reason in result.unfinished),
        never_ran=sum(reason.jobs for reason in result.never_ran),
        makespan_s=makespan_s,
        cut_off=result.cut_off_s is not None,
        starts=len(starts),
        wasted_starts=sum(start.is_wasted for start in starts),
        wasted_core_s=round(sum(s.cores * max(0, s.ended_s - s.began_s - s.kept_s) for s in starts), 2),
        use=_fraction(_core_s(starts), sum(result.cores.values()) * makespan_s),
        wait_s=_waits(jobs),
        users=_users(result),
        nodes=_nodes(result, makespan_s),
        never_ran_reasons=result.never_ran,
        unfinished_reasons=result.unfinished,
        recorded=result.recorded,
    )


def sorted_waits(jobs: Iterable[JobOutcome]) -> list[float]:
    return sorted(job.first_start_s - job.submitted_s for job in jobs if job.first_start_s is not None)


def _users(result: SimulationResult) -> list[UserSummary]:
    jobs, starts = defaultdict[str, list[JobOutcome]](list), defaultdict[str, list[Start]](list)
    for job in result.jobs:
        jobs[job.user].append(job)
    for start in result.starts:
        starts[start.job.user].append(start)
    total_s, users = _core_s(result.starts), []
    for name, own in sorted(jobs.items()):
        core_s, last_s = _core_s(starts[name]), max((start.ended_s for start in starts[name]), default=0.0)
        share = _fraction(core_s, total_s)
        users.append(
            UserSummary(name, len(own), _completed(own), core_s, share, _waits(own), round(last_s, 2))
        )
    return sorted(users, key=lambda user: -user.core_s)


def _nodes(result: SimulationResult, makespan_s: float) -> list[NodeSummary]:
    starts = defaultdict[str, list[Start]](list)
    for start in result.starts:
        starts[start.node].append(start)
    nodes = []
    for name, cores in result.cores.items():
        core_s, wasted = _core_s(starts[name]), sum(start.is_wasted for start in starts[name])
        nodes.append(
            NodeSummary(name, cores, len(starts[name]), wasted, core_s, _fraction(core_s, cores * makespan_s))
        )
    return nodes


def _completed(jobs: Sequence[JobOutcome]) -> int:
    return sum(job.status in ("succeeded", "failed") for job in jobs)


def _core_s(starts: Iterable[Start]) -> float:
    return round(sum(start.cores * (start.ended_s - start.began_s) for start in starts), 2)


def _fraction(part: float, whole: float) -> float:
    return round(part / whole, 4) if whole else 0.0


def _waits(jobs: Sequence[JobOutcome]) -> Waits:
    if not (waits := sorted_waits(jobs)):
        return Waits()
    quantiles = (waits[ceil(share * len(waits)) - 1] for share in (0.5, 0.9, 1))
    return Waits(*(round(wait_s, 2) for wait_s in (sum(waits) / len(waits), *quantiles)))
