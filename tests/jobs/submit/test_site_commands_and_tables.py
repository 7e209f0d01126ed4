import pytest
from submitting import Desk

from roost.base.errors import UserError

SITE = """EXTENDED_SUBMIT_COMMANDS @=end
  LongJob = true
  Project = "string"
  Fruit = "a,b"
  Recipe = "filename"
  Nodes = 0
  Offset = -1
  Formula = a + b
  Withdrawn = true
  Withdrawn = undefined
  accounting_group_user = error
@end
"""


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("line", "attribute", "value"),
    [
        ("longjob = 1 > 0", "LongJob", True),
        ('Project = "lichen"', "Project", "lichen"),
        ("Project = moss $(Process)", "Project", "moss 0"),
        ("Fruit = fig  pear, plum", "Fruit", "fig,pear,plum"),
        ("Recipe = /etc/jam", "Recipe", "/etc/jam"),
        ("Nodes = 2 * 3", "Nodes", 6),
        ("Offset = -4", "Offset", -4),
        ("Formula = Cpus * 2", "Formula", "Cpus * 2"),
        ("Withdrawn = true", "Withdrawn", None),
        ("", "LongJob", None),
    ],
)
def test_a_site_command_sets_its_attribute(desk, line, attribute, value):
    assert desk.values(line, attribute, desk.context(SITE)) == [value]


@pytest.mark.parametrize(
    ("settings", "line", "problem"),
    [
        (SITE, "Nodes = -1", "non-negative integer"),
        (SITE, "LongJob = perhaps", "must eval to a boolean"),
        (SITE, "accounting_group_user = eve", "disabled by the administrator"),
        ("EXTENDED_SUBMIT_COMMANDS = Long Job", "", "has the line 'Long Job'"),
    ],
)
def test_a_site_command_is_checked(desk, settings, line, problem):
    with pytest.raises(UserError, match=problem):
        desk.expand(line, desk.context(settings))


@pytest.mark.parametrize(
    ("statement", "table", "values"),
    [
        ("from TABLE t", "a, b\nx y, 1\nz,2,3\n", ["x y|1", "z|2,3"]),
        ("b from table [1:] t", "b,a\n1,x\n2,y\n", ["y|2"]),
        ("a,b from table(csv) t", "x y,1\n", ["x y|1"]),
        ("from table(sep=;, header=1, skip=1) t", "title\na;b\nunits\n1,5;2\n", ["1,5|2"]),
        ("a,b from table(standard) t", "x y,1\n", ["x|y,1"]),
        ("from table (\na,b\nx\n)", "", ["x|"]),
        ("a,b from table", "x y\n", ["x|y"]),
    ],
)
def test_queue_from_table(desk, statement, table, values):
    desk.write("t", table), desk.write("table", table)
    assert desk.values(f'+Row = "$(a)|$(b)"\nqueue {statement}', "Row") == values


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("from table(colour=red) t", "Invalid TABLE options: colour=red"),
        ("from table(header=5) t", "beyond the end"),
        ("from table(header=1) t", "column '1'"),
        ("c from table t", "has no column c"),
    ],
)
def test_a_wrong_table_is_refused(desk, statement, problem):
    desk.write("t", "a,b\n1,2\n")
    with pytest.raises(UserError, match=problem):
        desk.expand(f"queue {statement}")
