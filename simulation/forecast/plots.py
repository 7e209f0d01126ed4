"""The report's plots, as SVG."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from html import escape
from itertools import accumulate
from math import ceil

from roost.client.reports import svg
from roost.client.reports.svg import Frame

from .simulator import SimulationResult
from .summary import sorted_waits
from .tables import span

BINS = 240
HEAT_BINS = 96
MAX_HEAT_ROWS = 48
Interval = tuple[float, float, float]
"""A start, an end, and the amount in use between them."""


def cores_by_user(result: SimulationResult, frame: Frame) -> list[list[float]]:
    return _layers(((s.job.user, (s.began_s, s.ended_s, s.cores)) for s in result.starts), frame)


def waiting_by_user(result: SimulationResult, frame: Frame) -> list[list[float]]:
    ends = ((job, (job.first_start_s, job.ended_s, frame.length_s)) for job in result.jobs)
    return _layers(
        ((job.user, (job.submitted_s, next(s for s in times if s is not None), 1)) for job, times in ends),
        frame,
    )


def wait_curves(result: SimulationResult, frame: Frame, longest_s: float) -> str:
    """For each user, the share of their jobs that had started within a time."""
    step_s = svg.time_step_s(longest_s, frame)
    end_s = step_s * max(1, ceil(longest_s / step_s))
    parts = svg.value_axis(frame, [0, 0.25, 0.5, 0.75, 1], "{:.0%}".format)
    parts += (
        svg.label(frame.x(at_s / end_s), svg.HEIGHT - 6, span(at_s)) for at_s in range(0, end_s + 1, step_s)
    )
    jobs = defaultdict(list)
    for job in result.jobs:
        jobs[frame.colour(job.user)].append(job)
    for colour, own in sorted(jobs.items(), reverse=True):
        waits = sorted_waits(own)
        shares = (bisect_right(waits, end_s * n / BINS + 0.01) / len(own) for n in range(BINS + 1))
        steps = "".join(f"H{frame.x(n / BINS)}V{svg.y_of(share)}" for n, share in enumerate(shares))
        parts.append(f'<path class="curve c{colour}" d="M{svg.LEFT} {svg.y_of(0)}{steps}"/>')
    return svg.drawing(frame, svg.HEIGHT, "The share of each user's jobs that start within a time", parts)


def heat_map(result: SimulationResult, frame: Frame) -> str:
    """A heat map of the cores in use, with a row for each node or, in a large pool, for each few nodes."""
    names = list(result.cores)
    each = ceil(len(names) / MAX_HEAT_ROWS)
    groups = [names[first : first + each] for first in range(0, len(names), each)]
    intervals = defaultdict(list)
    for start in result.starts:
        intervals[start.node].append((start.began_s, start.ended_s, start.cores))
    row_height, parts = 20 if len(groups) <= 12 else 12, []
    for row, group in enumerate(groups):
        y, cores = svg.TOP + row * row_height, sum(result.cores[name] for name in group)
        label = (group[0].partition(".")[0] + f" +{len(group) - 1}" * (len(group) > 1))[-11:]
        parts.append(f"<g><title>{escape(', '.join(group))}</title>")
        parts.append(svg.label(svg.LEFT - 8, y + row_height / 2 + 3, label, "end"))
        parts.append(f'<path class="idle" d="M{svg.LEFT} {y}H{frame.x(1)}v{row_height - 2}H{svg.LEFT}Z"/>')
        used = _averages((one for name in group for one in intervals[name]), frame.length_s, HEAT_BINS)
        for n, value in enumerate(used):
            if (share := round(value / cores, 2)) > 0:
                box = f"M{frame.x(n / HEAT_BINS)} {y}H{frame.x((n + 1) / HEAT_BINS)}v{row_height - 2}"
                parts.append(f'<path class="busy" opacity="{share}" d="{box}H{frame.x(n / HEAT_BINS)}Z"/>')
        parts.append("</g>")
    height = svg.TOP + len(groups) * row_height + svg.BOTTOM
    return svg.drawing(frame, height, "The use of each node over time", parts + svg.time_axis(frame, height))


def _layers(intervals: Iterable[tuple[str, Interval]], frame: Frame) -> list[list[float]]:
    by_user: defaultdict[str, list[Interval]] = defaultdict(list)
    for user, interval in intervals:
        by_user[user].append(interval)
    layers, below = [], [0.0] * BINS
    for colour in range(min(svg.COLOURS, len(frame.users))):
        users = frame.users[colour : colour + 1 if colour < svg.COLOURS - 1 else None]
        own = _averages((one for user in users for one in by_user[user]), frame.length_s, BINS)
        layers.append(below := [a + b for a, b in zip(below, own, strict=True)])
    return layers


def _averages(intervals: Iterable[Interval], length_s: float, bins: int) -> list[float]:
    """The mean of the intervals' sum in each bin. An interval costs the same however many it covers."""
    changes = [0.0] * (bins + 2)
    for began_s, ended_s, amount in intervals:
        for moment_s, change in ((began_s, amount), (ended_s, -amount)):
            whole, part = divmod(min(moment_s / length_s, 1) * bins, 1)
            changes[int(whole)] += change * (1 - part)
            changes[int(whole) + 1] += change * part
    return list(accumulate(changes))[:bins]
