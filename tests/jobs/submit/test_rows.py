"""Warnings about rows of a table that are not split as they look."""

import pytest
from submitting import Desk

FILES = "output = $(a).out\nerror = $(b).err\nqueue a, b"
ARGUMENTS = "output = $(a).out\narguments = $(b)\nqueue a, b"


def warnings_for(tmp_path, description, rows):
    (tmp_path / "rows.csv").write_text(rows)
    return Desk(tmp_path).expand(f"{description} from rows.csv").warnings


@pytest.mark.parametrize(
    ("description", "rows", "phrase"),
    [
        (FILES, "p, q\na b, c", "'a b' is split: $(a) is <a>, $(b) is <b, c>."),
        (ARGUMENTS, "Oslo,1\nNew York,2", "'New York' is split"),
        (ARGUMENTS, "Oslo\t1\nNew York\t2", "'New York' is split"),
        (ARGUMENTS, "Oslo,1,2\nNew York,2,3", "'New York' is split"),
        (FILES, 'p,q\n"a b","c"', "split inside them"),
        (FILES, "p,q\n'a b',c", "split inside them"),
        (FILES, 'p,q\n"a","c"', 'become part of its values: $(a) is <"a">'),
        (ARGUMENTS, 'p,q\na,"b c"', "become part of its values"),
        ("output = $(a)\nqueue a", 'p\n"my file"', "become part of its values"),
    ],
)
def test_a_row_that_is_misread_is_warned_of_once(tmp_path, description, rows, phrase):
    first, bad = rows.split("\n")
    [warning] = warnings_for(tmp_path, description, f"{first}\n" + f"{bad}\n" * 100)
    assert phrase in warning
    assert f"At rows.csv:2: {bad}" in warning


@pytest.mark.parametrize(
    ("description", "rows"),
    [
        (ARGUMENTS, "in1, -a -b 26\nin2, two words"),
        (ARGUMENTS, "in1 --size 1,2\nin2 --size 3,4"),
        (ARGUMENTS, "in1 1,2,3\nin2 4,5,6"),
        (ARGUMENTS, "in1, \"-m 'two words'\""),
        (ARGUMENTS, "it's.txt, don't"),
        (FILES, "a b\x1fc"),
        ("+A = $(a)\nrequirements = Site == $(b)\nqueue a, b", '"p", "two words"'),
        ("queue arguments", '"a b"'),
        ("output = $(a)\nqueue a", "my file, too"),
    ],
)
def test_a_row_that_is_read_as_meant_draws_no_warning(tmp_path, description, rows):
    assert warnings_for(tmp_path, description, rows) == []
