"""The report's plots, as SVG. Their colours come from the page's style sheet."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from html import escape
from itertools import accumulate
from math import ceil, floor, log10
from typing import NamedTuple

from .simulator import SimulationResult
from .summary import sorted_waits
from .tables import span

BINS = 240
HEAT_BINS = 96
MAX_HEAT_ROWS = 48
COLOURS = 8
"""The number of colours for users. Those who get none of their own share the last."""

_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 210, 72, 22, 10, 24
_STEPS_S = (1, 5, 15, 60, 300, 900, 1800, *(3600 * h for h in (1, 2, 3, 6, 12, 24, 48, 168, 672, 2184, 8736)))

Interval = tuple[float, float, float]
"""A start, an end, and the amount in use between them."""


class Frame(NamedTuple):
    """What the plots of all runs on a page share, so that they can be compared."""

    width: int
    start: float
    length_s: float
    users: list[str]

    def x(self, share: float) -> float:
        return round(_LEFT + share * (self.width - _LEFT - _RIGHT), 1)

    def colour(self, user: str) -> int:
        return min(self.users.index(user), COLOURS - 1)


def cores_by_user(result: SimulationResult, frame: Frame) -> list[list[float]]:
    return _layers(((s.job.user, (s.began_s, s.ended_s, s.cores)) for s in result.starts), frame)


def waiting_by_user(result: SimulationResult, frame: Frame) -> list[list[float]]:
    ends = ((job, (job.first_start_s, job.ended_s, frame.length_s)) for job in result.jobs)
    return _layers(
        ((job.user, (job.submitted_s, next(s for s in times if s is not None), 1)) for job, times in ends),
        frame,
    )


def stacked(
    layers: list[list[float]], frame: Frame, top: float, title: str, limit: float | None = None
) -> str:
    """A stacked area chart. Each layer's values include those of the layers below it."""
    ticks = _ticks(top)
    parts = _value_axis(frame, ticks, "{:,g}".format)
    for colour, layer in reversed(list(enumerate(layers))):
        steps = "".join(
            f"V{_y(value / ticks[-1])}H{frame.x((n + 1) / BINS)}" for n, value in enumerate(layer)
        )
        parts.append(f'<path class="c{colour}" d="M{_LEFT} {_y(0)}{steps}V{_y(0)}Z"/>')
    if limit:
        parts.append(f'<path class="limit" d="M{_LEFT} {_y(limit / ticks[-1])}H{frame.x(1)}"/>')
    return _svg(frame, _HEIGHT, title, parts + _time_axis(frame, _HEIGHT))


def wait_curves(result: SimulationResult, frame: Frame, longest_s: float) -> str:
    """For each user, the share of their jobs that had started within a time."""
    step_s = _step_s(longest_s, frame)
    end_s = step_s * max(1, ceil(longest_s / step_s))
    parts = _value_axis(frame, [0, 0.25, 0.5, 0.75, 1], "{:.0%}".format)
    parts += (_label(frame.x(at_s / end_s), _HEIGHT - 6, span(at_s)) for at_s in range(0, end_s + 1, step_s))
    jobs = defaultdict(list)
    for job in result.jobs:
        jobs[frame.colour(job.user)].append(job)
    for colour, own in sorted(jobs.items(), reverse=True):
        waits = sorted_waits(own)
        shares = (bisect_right(waits, end_s * n / BINS + 0.01) / len(own) for n in range(BINS + 1))
        steps = "".join(f"H{frame.x(n / BINS)}V{_y(share)}" for n, share in enumerate(shares))
        parts.append(f'<path class="curve c{colour}" d="M{_LEFT} {_y(0)}{steps}"/>')
    return _svg(frame, _HEIGHT, "The share of each user's jobs that start within a time", parts)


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
        y, cores = _TOP + row * row_height, sum(result.cores[name] for name in group)
        label = (group[0].partition(".")[0] + f" +{len(group) - 1}" * (len(group) > 1))[-11:]
        parts.append(f"<g><title>{escape(', '.join(group))}</title>")
        parts.append(_label(_LEFT - 8, y + row_height / 2 + 3, label, "end"))
        parts.append(f'<path class="idle" d="M{_LEFT} {y}H{frame.x(1)}v{row_height - 2}H{_LEFT}Z"/>')
        used = _averages((one for name in group for one in intervals[name]), frame.length_s, HEAT_BINS)
        for n, value in enumerate(used):
            if (share := round(value / cores, 2)) > 0:
                box = f"M{frame.x(n / HEAT_BINS)} {y}H{frame.x((n + 1) / HEAT_BINS)}v{row_height - 2}"
                parts.append(f'<path class="busy" opacity="{share}" d="{box}H{frame.x(n / HEAT_BINS)}Z"/>')
        parts.append("</g>")
    height = _TOP + len(groups) * row_height + _BOTTOM
    return _svg(frame, height, "The use of each node over time", parts + _time_axis(frame, height))


def _layers(intervals: Iterable[tuple[str, Interval]], frame: Frame) -> list[list[float]]:
    by_user: defaultdict[str, list[Interval]] = defaultdict(list)
    for user, interval in intervals:
        by_user[user].append(interval)
    layers, below = [], [0.0] * BINS
    for colour in range(min(COLOURS, len(frame.users))):
        users = frame.users[colour : colour + 1 if colour < COLOURS - 1 else None]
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


def _ticks(top: float) -> list[float]:
    """Round whole numbers, up to at least `top`."""
    top = max(round(top, 3), 1)
    power = 10 ** max(0, floor(log10(top / 4)))
    step = next(power * factor for factor in (1, 2, 5, 10) if top / (power * factor) <= 5)
    return [step * n for n in range(ceil(top / step) + 1)]


def _step_s(length_s: float, frame: Frame) -> int:
    return next((step for step in _STEPS_S if length_s / step <= frame.width / 75), ceil(length_s / 5))


def _y(share: float) -> float:
    return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _BOTTOM - _TOP), 1)


def _value_axis(frame: Frame, ticks: Sequence[float], show: Callable[[float], str]) -> list[str]:
    heights = [(tick, _y(tick / ticks[-1])) for tick in ticks]
    return [
        f'<path class="grid" d="M{_LEFT} {y}H{frame.x(1)}"/>{_label(_LEFT - 8, y + 4, show(tick), "end")}'
        for tick, y in heights
    ]


def _time_axis(frame: Frame, height: float) -> list[str]:
    step_s, began = _step_s(frame.length_s, frame), datetime.fromtimestamp(frame.start)
    moment, parts = began.replace(hour=0, minute=0, second=0, microsecond=0), []
    moment += timedelta(seconds=step_s * ceil((began - moment).total_seconds() / step_s))
    while (at_s := moment.timestamp() - frame.start) <= frame.length_s:
        x = frame.x(at_s / frame.length_s)
        parts.append(f'<path class="tick" d="M{x} {height - _BOTTOM}v4"/>')
        parts.append(_label(x, height - 6, moment.strftime(_time_format(moment, step_s))))
        moment += timedelta(seconds=step_s)
    return parts


def _time_format(moment: datetime, step_s: int) -> str:
    if step_s > 2 * 86_400:
        return "%b %d"
    if moment.time() == time():
        return "%a %d"
    return "%H:%M" if step_s >= 60 else "%H:%M:%S"


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(frame: Frame, height: float, title: str, parts: list[str]) -> str:
    opening = f'<svg viewBox="0 0 {frame.width} {height}" role="img" aria-label="{escape(title)}">'
    return f"{opening}{''.join(parts)}</svg>"
