"""Each user's jobs and fair share, and what users have used over time."""

from collections import Counter, defaultdict

from msgspec import Struct

from roost.client.pool import Pool
from roost.protocol.messages.usage import HOUR_S, QueryUsageOverTime

from .job_fields import clipped

MAX_USERS = 50
MAX_USERS_CHARTED = 7
MAX_STEPS = 64
DAY_S = 24 * HOUR_S
JOB_COUNTS = {"running": "RunningJobs", "idle": "IdleJobs", "held": "HeldJobs"}


class UserRow(Struct):
    """A submitter, with its jobs on all schedds. Cores are slot weights, as in `condor_userprio`."""

    name: str
    jobs: Counter[str]
    cores: float = 0.0
    fair_share: float = 0.0
    """The cores that its priority entitles it to while the other active users want theirs."""
    priority: float | None = None
    core_hours: float = 0.0


class UserTable(Struct):
    rows: list[UserRow]
    total: int
    has_negotiator: bool


class UsageSeries(Struct):
    user: str | None
    """None for all the users who have no series of their own."""
    steps: list[tuple[int, float, float]]
    """The start of each step, and its core hours and GPU hours."""


class UsageChart(Struct):
    step_s: int
    series: list[UsageSeries]


def is_advertised(pool: Pool, my_type: str) -> bool:
    """Whether the collector has an ad of this type. A query to a daemon that is away would wait for it."""
    return bool(pool.ads(my_type, attributes=["Name"]))


def user_table(pool: Pool) -> UserTable:
    """The first MAX_USERS submitters: those with the most cores, then the most jobs, then the most usage."""
    users: dict[str, UserRow] = {}

    def row_of(submitter: str) -> UserRow:
        name = clipped(submitter)
        return users.setdefault(name, UserRow(name, Counter()))

    for ad in pool.ads("Submitter", attributes=list(JOB_COUNTS.values())):
        counts = {state: ad.integer(name, pool.now, 0) for state, name in JOB_COUNTS.items()}
        row_of(ad["Name"]).jobs.update(counts)
    has_negotiator = is_advertised(pool, "Negotiator")
    for ad in pool.priorities() if has_negotiator else ():
        if not ad["IsAccountingGroup"]:
            row = row_of(ad["Name"])
            row.cores, row.fair_share = ad["WeightedResourcesUsed"], ad["SubmitterLimit"]
            row.priority, row.core_hours = ad["Priority"], ad["WeightedAccumulatedUsage"] / HOUR_S
    rows = sorted(users.values(), key=lambda row: (-row.cores, -row.jobs.total(), -row.core_hours, row.name))
    return UserTable(rows[:MAX_USERS], len(rows), has_negotiator)


def usage_chart(pool: Pool, days: int) -> UsageChart:
    """What ended jobs used in the last `days`, with a series for each of the largest users."""
    since = int(pool.clock().now) - days * DAY_S
    usage = pool.usage_over_time(QueryUsageOverTime(since, max_steps=MAX_STEPS))
    core_s = defaultdict[str, float](float)
    for step in usage.steps:
        core_s[step.user] += step.core_s
    largest = sorted(core_s, key=lambda user: -core_s[user])[:MAX_USERS_CHARTED]
    hours: dict[str | None, dict[int, tuple[float, float]]] = {user: {} for user in largest}
    for step in usage.steps:
        by_start = hours.setdefault(step.user if step.user in hours else None, {})
        cores, gpus = by_start.get(step.start, (0.0, 0.0))
        by_start[step.start] = cores + step.core_s / HOUR_S, gpus + step.gpu_s / HOUR_S
    series = [
        UsageSeries(user and clipped(user), [(start, *amounts) for start, amounts in by_start.items()])
        for user, by_start in hours.items()
    ]
    return UsageChart(usage.step_s, series)
