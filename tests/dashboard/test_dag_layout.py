"""Where the nodes of a DAG are drawn."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from roost.dashboard.dag_layout import MAX_BOXES_IN_A_COLUMN, MAX_COLUMNS, Dependency, NodeState, draw


def drawn(*lines):
    """The drawing of dependencies such as "a b > c"."""
    dependencies = [Dependency(*(side.split() for side in line.split(">"))) for line in lines]
    names = (name for dependency in dependencies for side in dependency for name in side)
    return draw(dict.fromkeys(names, NodeState("waiting")), dependencies)


def many(pattern, values=range(1000)):
    return " ".join(map(pattern.format, values))


COLUMNS = {
    "a diamond": (["a > b c", "b c > d"], [["a"], ["b", "c"], ["d"]]),
    "a node follows its last parent": (["a > c", "a > b", "b > c"], [["a"], ["b"], ["c"]]),
    "numbered nodes share a box": (
        [f"a > {many('fit{}')} {many('plot{}.x')} b"],
        [["a"], ["fit*", "plot*.x", "b"]],
    ),
    "so do those with one first word": ([f"a > {many('fit_{}', 'abcdefghijkl')}"], [["a"], ["fit*"]]),
    "unlike names": ([f"{many('{}', 'abcdefghijkl')} > z"], [[*"abcdefghi", "other nodes"], ["z"]]),
}


@pytest.mark.parametrize(("lines", "columns"), COLUMNS.values(), ids=COLUMNS)
def test_boxes(lines, columns):
    expected = [(number, label) for number, labels in enumerate(columns) for label in labels]
    assert [(box.column, box.label) for box in drawn(*lines).boxes] == expected


def test_lines_do_not_cross_needlessly_and_pass_beside_boxes():
    rows = {box.label: box.row for box in drawn("a b > ", " > c d", "a > d", "b > c").boxes}
    assert (rows["a"], rows["b"]) == (rows["d"], rows["c"])
    drawing = drawn("a > b c", "b > c")
    (passing,) = [line for line in drawing.lines if line.passes]
    assert abs(passing.to_row - drawing.boxes[1].row) > 0.5


def test_a_box_counts_its_nodes_and_leads_to_the_failed_one():
    nodes = {f"n{number}": NodeState("done", f"{number}.0") for number in range(50)}
    (box,) = draw(nodes | {"n7": NodeState("failed", "7.2")}, []).boxes
    assert (box.counts, box.job) == ({"done": 49, "failed": 1}, "7.2")


@pytest.mark.parametrize("seed", range(6))
def test_any_dag_has_a_bounded_drawing_with_every_node_and_no_overlap(seed):
    dice = random.Random(seed)
    names = ["".join(dice.choices("abcdefgh", k=12)) for _ in range(dice.choice([30, 3000]))]
    reach = dice.choice([1, 50, 3000])
    lines = [f"{names[max(0, at - dice.randint(1, reach))]} > {name}" for at, name in enumerate(names) if at]
    boxes = drawn(*lines).boxes
    assert sum(box.counts["waiting"] for box in boxes) == len(names)
    columns = Counter(box.column for box in boxes)
    assert len(columns) <= MAX_COLUMNS
    assert max(columns.values()) <= MAX_BOXES_IN_A_COLUMN
    for one, other in pairwise(sorted(boxes, key=lambda box: (box.column, box.row))):
        assert one.column < other.column or other.row - one.row > 0.98
