import pytest

from roost.jobs.events.notes import structured_notes


@pytest.mark.parametrize(
    ("line", "node"),
    [
        ("DAG Node: A", "A"),
        ('[ DAGNodeName = "B"; JobBatchName = "w" ]', "B"),
        ("[ a note", None),
        ("", None),
    ],
)
def test_both_forms_name_the_node(line, node):
    assert structured_notes(line).get("DAGNodeName") == node
