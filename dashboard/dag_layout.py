"""Where to draw a DAG: boxes in columns from left to right, each node after all of its parents.

A small DAG has a box for each node. In a larger one, nodes of a column that are named alike share a box,
and in a very deep one several levels share a column. So the drawing's size is bounded, whatever the DAG's.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise, product
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from .job_fields import clipped

MAX_COLUMNS = 24
MAX_BOXES_IN_A_COLUMN = 10
LANE_HEIGHT = 0.2
"""The room for a line that passes through a column, in rows. A box has one row."""

_VARYING_PARTS = (re.compile(r"\d+"), re.compile(r"(?<=.)[\W_\d].*"))
"""What may differ between names in one box: their numbers, or failing that all but their first word."""
_BY_URGENCY = ("failed", "held", "running", "suspended", "idle", "removed", "done", "skipped", "waiting")


class NodeState(NamedTuple):
    state: str
    job: str = ""
    """The id of one of its jobs, if it has had any."""


class Dependency(NamedTuple):
    """The names on one PARENT line."""

    parents: Sequence[str]
    children: Sequence[str]


class Box(Struct):
    label: str
    counts: dict[str, int]
    """Its nodes, by state."""
    job: str
    """The job to look at first: a failed or held one, if there is any."""
    column: int
    row: float
    """Of its middle, from the top of the drawing."""


class Line(Struct, array_like=True):
    """A line from one column to the next. With `passes`, it goes on through the next, where it has no box."""

    column: int
    from_row: float
    to_row: float
    passes: bool


class Drawing(Struct):
    boxes: list[Box]
    lines: list[Line]
    rows: float


class _Place(NamedTuple):
    """A box, or if `column` is not the box's own, the lane in which its lines cross that column."""

    column: int
    box: int


def draw(nodes: Mapping[str, NodeState], dependencies: Sequence[Dependency]) -> Drawing:
    """Lay out a DAG. Raises graphlib.CycleError if the dependencies have a cycle."""
    groups = [
        (column, label, names)
        for column, members in enumerate(_columns(list(nodes), dependencies))
        for label, names in _grouped(members)
    ]
    homes = [_Place(column, box) for box, (column, _, _) in enumerate(groups)]
    home_of = {name: home for home, (_, _, names) in zip(homes, groups, strict=True) for name in names}
    links = _links(dependencies, home_of)
    rows, height = _rows(homes, links)
    boxes = [
        _box(label, [nodes[name] for name in names], column, rows[home])
        for home, (column, label, names) in zip(homes, groups, strict=True)
    ]
    lines = [Line(start.column, rows[start], rows[end], end != homes[end.box]) for start, end in links]
    return Drawing(boxes, lines, height)


def _columns(names: list[str], dependencies: Sequence[Dependency]) -> list[list[str]]:
    """The nodes of each column. A dependency is a vertex too, so that m parents of n children cost m + n."""
    before: dict[str | int, list[str | int]] = {name: [] for name in names}
    for number, (parents, children) in enumerate(dependencies):
        before[number] = list(parents)
        for child in children:
            before[child].append(number)
    level: dict[str | int, int] = {}
    for vertex in TopologicalSorter(before).static_order():
        step = isinstance(vertex, int)
        level[vertex] = max((level[each] + step for each in before[vertex]), default=0)
    levels = 1 + max((level[name] for name in names), default=-1)
    columns: list[list[str]] = [[] for _ in range(min(levels, MAX_COLUMNS))]
    for name in names:
        columns[level[name] * len(columns) // levels].append(name)
    return columns


def _grouped(names: list[str]) -> list[tuple[str, list[str]]]:
    """The label and the nodes of each box in a column."""
    if len(names) <= MAX_BOXES_IN_A_COLUMN:
        return [(name, [name]) for name in names]
    for varying in _VARYING_PARTS:
        by_pattern = defaultdict[str, list[str]](list)
        for name in names:
            by_pattern[varying.sub("*", name)].append(name)
        groups = [(pattern if len(alike) > 1 else alike[0], alike) for pattern, alike in by_pattern.items()]
        if len(groups) <= MAX_BOXES_IN_A_COLUMN:
            return groups
    groups.sort(key=lambda group: -len(group[1]))
    rest = [name for _, alike in groups[MAX_BOXES_IN_A_COLUMN - 1 :] for name in alike]
    return [*groups[: MAX_BOXES_IN_A_COLUMN - 1], ("other nodes", rest)]


def _links(dependencies: Sequence[Dependency], home_of: Mapping[str, _Place]) -> list[tuple[_Place, _Place]]:
    """The dependencies between boxes, cut into links between neighbouring columns."""
    pairs = {
        pair
        for parents, children in dependencies
        for pair in product({home_of[name] for name in parents}, {home_of[name] for name in children})
    }
    links: set[tuple[_Place, _Place]] = set()
    for start, end in pairs:
        lanes = (_Place(column, start.box) for column in range(start.column, end.column))
        links.update(pairwise([*lanes, end]))
    return sorted(links)


def _rows(homes: list[_Place], links: list[tuple[_Place, _Place]]) -> tuple[dict[_Place, float], float]:
    """The row of each place, and the drawing's height. A place goes near its sources, so few lines cross."""
    sources: dict[_Place, list[_Place]] = {home: [] for home in homes}
    for start, end in links:
        sources.setdefault(end, []).append(start)
    rows: dict[_Place, float] = {}  # From the middle of the drawing, until its height is known.
    height = 0.0
    for column in sorted({place.column for place in sources}):
        wanted = {
            place: fmean([rows[source] for source in before] or [0])
            for place, before in sources.items()
            if place.column == column
        }
        sizes = {place: 1 if place == homes[place.box] else LANE_HEIGHT for place in wanted}
        height, top = max(height, sum(sizes.values())), -sum(sizes.values()) / 2
        for place in sorted(wanted, key=wanted.__getitem__):
            rows[place] = top + sizes[place] / 2
            top += sizes[place]
    return {place: round(row + height / 2, 2) for place, row in rows.items()}, height


def most_urgent(nodes: Iterable[NodeState]) -> NodeState:
    """The one that a viewer would want to look at first."""
    return min(nodes, key=lambda node: _BY_URGENCY.index(node.state))


def _box(label: str, members: list[NodeState], column: int, row: float) -> Box:
    return Box(clipped(label), Counter(node.state for node in members), most_urgent(members).job, column, row)
