import importlib

import pytest

from roost.base.errors import UserError
from roost.tools.common.options import Flag, ParsedFlag, Parser

PARSER = Parser(
    "tool [options]",
    Flag("c|onstraint", "EXPR", "Select"),
    Flag("lim|it", "N", "At most"),
    Flag("l|ong", help="Whole ads"),
    Flag("ho|ld he|ld", help="Held"),
    Flag("autof|ormat af", "EXPR...", "Print"),
    Flag("q|ueue", "[N]", "Count"),
    Flag("longer"),
    Flag("gr|id", refused="There is none."),
    exclusive=("hold", "longer"),
)
CASES = {
    "-c x": [ParsedFlag("constraint", ["x"])],
    "--constraint -x": [ParsedFlag("constraint", ["-x"])],
    "-l -lim 3": [ParsedFlag("long", []), ParsedFlag("limit", ["3"])],
    "-long -longer": [ParsedFlag("long", []), ParsedFlag("longer", [])],
    "-held 12": [ParsedFlag("hold", []), ParsedFlag("", ["12"])],
    "-af:jh A B -l C": [
        ParsedFlag("autoformat", ["A", "B"], "jh"),
        ParsedFlag("long", []),
        ParsedFlag("", ["C"]),
    ],
    "-q 3 -q x": [ParsedFlag("queue", ["3"]), ParsedFlag("queue", []), ParsedFlag("", ["x"])],
    "- -5": [ParsedFlag("", ["-"]), ParsedFlag("", ["-5"])],
}


@pytest.mark.parametrize(("line", "expected"), CASES.items(), ids=CASES)
def test_parse(line, expected):
    assert list(PARSER.parse(line.split())) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-li 3", "unrecognized argument -li"),
        ("--", "unrecognized"),
        ("-c", "needs EXPR"),
        ("-grid", "is none"),
        ("-held -hold -l -longer", "-longer contradicts -hold"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(UserError, match=message):
        PARSER.parse(line.split())


def test_help_lists_only_flags_that_do_something(capsys):
    with pytest.raises(SystemExit) as exit_:
        PARSER.parse(["-h"])
    text = capsys.readouterr().out
    assert exit_.value.code == 0
    assert "-hold, -held" in text
    assert "-longer" not in text
    assert "-grid" not in text


@pytest.mark.parametrize(
    "tool", ["q", "submit", "status", "history", "wait", "qedit", "tail", "userprio", "drain", "watch_q"]
)
def test_each_shortest_abbreviation_reaches_its_own_flag(tool):
    flags = importlib.import_module(f"roost.tools.condor.condor_{tool}").PARSER.flags
    for flag in flags:
        for shortest in (
            spelling.partition("|")[0] for spelling in flag.spellings.split() if "|" in spelling
        ):
            assert next(other for other in flags if other.is_abbreviated_by(shortest)) is flag, shortest
