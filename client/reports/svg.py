"""Plots as SVG: axes, stacked areas and histograms. Their colours come from the page's style sheet."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from html import escape
from math import ceil, floor, log10
from typing import NamedTuple

COLOURS = 8
"""The number of colours for users. Those who get none of their own share the last."""

HEIGHT, LEFT, _RIGHT, TOP, BOTTOM = 210, 72, 22, 10, 24
_STEPS_S = (1, 5, 15, 60, 300, 900, 1800, *(3600 * h for h in (1, 2, 3, 6, 12, 24, 48, 168, 672, 2184, 8736)))
_BARS_PER_TICK = 8


class Frame(NamedTuple):
    """What the plots of all runs on a page share, so that they can be compared."""

    width: int
    start: float
    length_s: float
    users: list[str]

    def x(self, share: float) -> float:
        return round(LEFT + share * (self.width - LEFT - _RIGHT), 1)

    def colour(self, user: str) -> int:
        return min(self.users.index(user), COLOURS - 1)


def stacked(
    layers: list[list[float]],
    frame: Frame,
    top: float,
    title: str,
    limit: float | None = None,
    smallest: float = 1,
) -> str:
    """A stacked area chart. Each layer's values include those of the layers below it."""
    ticks = ticks_to(top, smallest)
    parts = value_axis(frame, ticks, _number)
    for colour, layer in reversed(list(enumerate(layers))):
        steps = "".join(
            f"V{y_of(value / ticks[-1])}H{frame.x((n + 1) / len(layer))}" for n, value in enumerate(layer)
        )
        parts.append(f'<path class="c{colour}" d="M{LEFT} {y_of(0)}{steps}V{y_of(0)}Z"/>')
    if limit:
        parts.append(f'<path class="limit" d="M{LEFT} {y_of(limit / ticks[-1])}H{frame.x(1)}"/>')
    return drawing(frame, HEIGHT, title, parts + time_axis(frame, HEIGHT))


def histogram(values: Sequence[float], frame: Frame, title: str, mark: float = 0.0) -> str:
    """How many of the values lie in each of some equal ranges, with a dashed line at `mark`."""
    across = ticks_to(max(mark, *values), smallest=1e-3)
    bars = (len(across) - 1) * _BARS_PER_TICK
    counts = Counter(min(int(value / across[-1] * bars), bars - 1) for value in values)
    ticks = ticks_to(max(counts.values()))
    parts = value_axis(frame, ticks, _number)
    parts += (label(frame.x(tick / across[-1]), HEIGHT - 6, _number(tick)) for tick in across)
    for bar, count in counts.items():
        top = min(y_of(count / ticks[-1]), y_of(0) - 2)  # One job among thousands must still show.
        box = f"M{frame.x(bar / bars)} {y_of(0)}V{top}H{frame.x((bar + 0.9) / bars)}V{y_of(0)}Z"
        parts.append(f'<path class="c0" d="{box}"/>')
    if mark:
        parts.append(f'<path class="limit" d="M{frame.x(mark / across[-1])} {y_of(0)}V{y_of(1)}"/>')
    return drawing(frame, HEIGHT, title, parts)


def ticks_to(top: float, smallest: float = 1) -> list[float]:
    """Round numbers, at least `smallest` apart, up to at least `top`."""
    top = max(round(top / smallest, 3), 1) * smallest
    power = max(smallest, 10 ** floor(log10(top / 4)))
    step = next(power * factor for factor in (1, 2, 5, 10) if top / (power * factor) <= 5)
    return [step * n for n in range(ceil(top / step) + 1)]


def time_step_s(length_s: float, frame: Frame) -> int:
    return next((step for step in _STEPS_S if length_s / step <= frame.width / 75), ceil(length_s / 5))


def y_of(share: float) -> float:
    return round(HEIGHT - BOTTOM - share * (HEIGHT - BOTTOM - TOP), 1)


def value_axis(frame: Frame, ticks: Sequence[float], show: Callable[[float], str]) -> list[str]:
    heights = [(tick, y_of(tick / ticks[-1])) for tick in ticks]
    return [
        f'<path class="grid" d="M{LEFT} {y}H{frame.x(1)}"/>{label(LEFT - 8, y + 4, show(tick), "end")}'
        for tick, y in heights
    ]


def time_axis(frame: Frame, height: float) -> list[str]:
    step_s, began = time_step_s(frame.length_s, frame), datetime.fromtimestamp(frame.start)
    moment, parts = began.replace(hour=0, minute=0, second=0, microsecond=0), []
    moment += timedelta(seconds=step_s * ceil((began - moment).total_seconds() / step_s))
    while (at_s := moment.timestamp() - frame.start) <= frame.length_s:
        x = frame.x(at_s / frame.length_s)
        parts.append(f'<path class="tick" d="M{x} {height - BOTTOM}v4"/>')
        parts.append(label(x, height - 6, moment.strftime(_time_format(moment, step_s))))
        moment += timedelta(seconds=step_s)
    return parts


def _time_format(moment: datetime, step_s: int) -> str:
    if step_s > 2 * 86_400:
        return "%b %d"
    if moment.time() == time():
        return "%a %d"
    return "%H:%M" if step_s >= 60 else "%H:%M:%S"


def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def drawing(frame: Frame, height: float, title: str, parts: list[str]) -> str:
    opening = f'<svg viewBox="0 0 {frame.width} {height}" role="img" aria-label="{escape(title)}">'
    return f"{opening}{''.join(parts)}</svg>"


def _number(value: float) -> str:
    return f"{value:,.10g}"
