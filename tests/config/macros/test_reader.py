from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.config import Config
from roost.config.macros import MacroTable, Reader

READ = {
    "continuation over a comment": ("X = a \\\n# no \\\n   b", "a b"),
    "comment does not continue": ("# note \\\nX = 1", "1"),
    "hash in a value": ("X = a # b", "a # b"),
    "block": ("X @=e\n  a\n\n# no\nif b\n@e", "a\nif b"),
    "block in a false branch": ("X = 1\nif false\nX @=e\nendif\n@e\nendif", "1"),
    "late expansion": ("X = $(Y)\nY = 1\nY = 2", "2"),
    "self-reference": ("Y = 1\nX = $(Y)\nX = $(x)$(X:no)\nY = 2", "22"),
    "self-reference to a default": ("MINUTE = $(MINUTE)0\nX = $(MINUTE)", "600"),
    "appending": ("X += a\nX += b\nX +&&= c\nX +,= d", "a b && c,d"),
    "computed name": ("N = X\n$(N) = 1", "1"),
    "keyword as a name": ("use = 1\nX = $(use)", "1"),
    "section heading": ("[my settings]\nX = 1", "1"),
    "first true branch": ("if 0\nX = a\nelif yes\nX = b\nelif junk\nX = c\nelse\nX = d\nendif", "b"),
    "nested in false": ("X = a\nif no\nif true\nX = b\nelse\nX = c\nendif\nendif", "a"),
    "empty is undefined": ("Y =\nif ! defined Y\nX = a\nendif", "a"),
    "version": ("if version == 25.14\nif version > 8.1.6\nX = a\nendif\nendif", "a"),
    "template exists": ("if defined use role:submit\nX = a\nendif", "a"),
    "command": ("include command : echo X = 1", "1"),
    "pasted from mail": ("\ufeffX\u00a0=\u00a0a\u200b \\\r\nb\r\n", "a b"),
    "rare blanks": ("X\u200a=\u2005a\u2028", "a"),
    "typography in text": ('X = "\u201cq\u201d" l\u2019an', '"\u201cq\u201d" l\u2019an'),
}
REFUSED = {
    "X = 1\nstray words": "f:2: this line sets nothing",
    "X-Y = 1": "f:1: X-Y is not a name",
    "\nif true\nX = 1": "f:2: this if has no endif",
    "else": "f:1: else has no matching if",
    "if 1\nelse\nelif 1\nendif": "f:3: elif is not allowed after else",
    "if 2 > 1\nendif": "f:1: 2 > 1 is not a valid if condition",
    "if 1\n" * 70: "f:63: if statements nest",
    "X @=e\na": "f:1: this block has no closing @e",
    "Y = why\nerror : $(Y) not": "f:2: why not",
    "include : absent": "f:1: cannot include absent",
    "include quickly : x": "f:1: unexpected words",
    "use ROLE : Cook": "f:1: use ROLE:Cook: there is no such template",
    "use FEATURE : StartdCronPeriodic(a, 5)": "too few arguments",
    "X = \u201ca\u201d": r"f:1: .*U\+201C",
    "X = run \u2013n": r"f:1: .*U\+2013",
    "X = aa\n" + "X = $(X)$(X)\n" * 40: "more than 16,777,216 characters",
}


@pytest.mark.parametrize(("text", "value"), READ.values(), ids=READ)
def test_reading(text, value):
    assert Config.from_text(text).text("X") == value


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_refusal_names_the_line(text, message):
    with pytest.raises(UserError, match=message):
        Config.from_text(text, path="f")


def test_the_caller_gets_its_statements_with_the_table_as_it_stands():
    table, seen = MacroTable(), []
    text = "+Size = 1\nqueue x in (a=1)\n+Size = 2\nqueue from (\n a\n # no\n b\n)\n-Size ="
    for line, where, lines in Reader(table, submit=True).statements(text, "f"):
        rows = list(iter(lines.__next__, ")")) if line.endswith("(") else []
        seen.append((line, where.line, table.lookup("my.size"), rows))
    assert seen == [("queue x in (a=1)", 2, "1", []), ("queue from (", 4, "2", ["a", "b"])]
    assert table.lookup("my.size") == ""


def test_other_encodings_matter_only_outside_comments(tmp_path):
    path = tmp_path / "f"
    path.write_bytes("# café\nX = 1\n".encode("latin-1"))
    assert Config.from_text(read_text(path)).text("X") == "1"
    for encoding in ("latin-1", "utf-16"):
        path.write_bytes("X = café".encode(encoding))
        with pytest.raises(UserError, match="not UTF-8"):
            Config.from_text(read_text(path))


WORDS = [
    "if ",
    "else",
    "endif",
    "use ",
    "ROLE",
    "X",
    "=",
    "@=",
    "@",
    ":",
    "\\",
    "\n",
    "\n",
    " ",
    "$(X)",
    "(",
    "#",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=16).map("".join))
def test_line_ends_and_odd_spaces_never_matter(text):
    def outcome(source):
        with suppress(UserError):
            return Config.from_text(source).definitions

    assert outcome(text) == outcome("\ufeff" + text.replace("\n", "\r\n").replace(" ", "\u00a0"))
