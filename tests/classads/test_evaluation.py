"""Operators and scoping, as classad_eval would print the answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classads import ERROR, UNDEFINED, ClassAd, Expr, RelTime, is_true, parse
from roost.classads.formats import read_new
from roost.classads.operators import BINARY, COMPARISONS

OPERATORS = {
    "-9 / 2": "-4",
    "-9 % 4": "-1",
    "9 % -4": "1",
    "3 / 0": "error",
    "3.0 / 0": "error",
    "-3.0 / 0": 'real("-INF")',
    "4.5 % 2": "error",
    "true + true": "2",
    "9223372036854775807 + 2": "-9223372036854775807",
    "-9223372036854775808 / -1": "9223372036854775807",
    "20 - 3 - 4 + 1": "14",
    "2 + 3 * 4 << 1": "28",
    "5 -2": "3",
    "-16 >> 2": "-4",
    "-1 >>> 60": "15",
    "6 & true": "error",
    "~5": "-6",
    "-false": "error",
    '"Linux" == "LINUX"': "true",
    '"É" == "é"': "false",
    '"Linux" =?= "LINUX"': "false",
    '"a" < "B"': "true",
    '"1" == 1': "error",
    "1 == 1.0": "true",
    "1 is 1.0": "false",
    "1 isnt true": "true",
    "nope is undefined": "true",
    "nope * error": "error",
    'nope + "x"': "undefined",
    "nope && false": "false",
    "nope && true": "undefined",
    "nope || 2": "true",
    "false && error": "false",
    "error || true": "error",
    'nope && "x" && false': "error",
    "!nope": "undefined",
    "!0.0": "true",
    "nope ? 1 : 2": "undefined",
    '"x" ? 1 : 2': "error",
    "false ? 1 : true ? 2 : 3": "2",
    "5 ?: 1 + 1": "6",
    "nope ?: nor ?: 3": "3",
    "{1 / 0, 8}[1]": "8",
    "{1}[1]": "error",
    "{1 + 1, x}": "{ 1 + 1,x }",
    "{[a = 1], [a = 2], 3}.a": "{ 1,2,error }",
    "[a = 2; b = [c = a * 3]].b.c": "6",
    "[a = 2; b = [a = 5; c = parent.a]].b.c": "2",
    '[Ab = 2]["aB"]': "2",
    "absTime(500, 0) - absTime(440, 0)": 'relTime("01:00")',
    "absTime(0, 3600) + relTime(60)": 'absTime("1970-01-01T01:01:00+01:00")',
    "relTime(90) / 2": 'relTime("45")',
    "relTime(90) / 0": "error",
    "CurrentTime": "1000",
}


@pytest.mark.parametrize(("text", "expected"), OPERATORS.items(), ids=OPERATORS)
def test_operator(text, expected):
    assert str(parse(text).simplify(None, None, 1000.5)) == expected


JOB, SLOT = read_new("""
    [Role = "job"; Want = 4; Fits = Cores >= Want; Unset = undefined; Mine = Role; Need = Mem > 10]
    [Role = "slot"; Cores = 8; Unset = 1; Theirs = TARGET.Mine; Left = Cores - Want;
     Cards = {[Mem = 8], [Mem = 40; Owner = Role]}]
""")

SCOPING = {
    "Role": "job",
    "TARGET.Role": "slot",
    "Cores": 8,
    "MY.Cores": UNDEFINED,
    "TARGET.Want": UNDEFINED,
    "Unset": UNDEFINED,
    "Fits": True,
    "Left": 4,
    "Theirs": "job",
    "TARGET.TARGET.Want": 4,
    'TARGET["cores"]': 8,
    "Cards[1].Owner": "slot",
    "[x = Want].x": 4,
    "[x = Cores].x": UNDEFINED,
    "[x = TARGET.Cores].x": 8,
    "countMatches(MY.Need, TARGET.Cards)": 1,
    "evalInEachContext(Mem / Want, Cards)": [2, 10],
    'eval("Cores + Want")': 12,
    "{Role, {Cores}}": ["job", [8]],
}


@pytest.mark.parametrize("job", [JOB, ClassAd(parent=JOB)], ids=["own", "inherited"])
@pytest.mark.parametrize(("text", "expected"), SCOPING.items(), ids=SCOPING)
def test_scoping(text, expected, job):
    assert parse(text).evaluate(job, SLOT, 0) == expected


def test_an_inherited_expression_sees_the_childs_attributes():
    cluster = ClassAd({"Seed": parse("ProcId * 10"), "ProcId": 0})
    assert ClassAd({"ProcId": 3}, cluster).evaluate("seed", 0) == 30


def test_truth_for_matchmaking():
    assert all(map(is_true, [True, 2, -0.5]))
    assert not any(map(is_true, [False, 0, 0.0, "true", [1], UNDEFINED, ERROR, RelTime(1)]))


PLAIN_VALUES = st.one_of(
    st.sampled_from([0, 1, 2**53 + 1, 2.0**53, 1.0, True, "k", "K", "\N{KELVIN SIGN}", "", UNDEFINED]),
    st.integers(-3, 3),
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(PLAIN_VALUES, st.sampled_from(list(COMPARISONS)), PLAIN_VALUES)
def test_fast_comparisons_agree_with_the_general_one(left, symbol, right):
    my, target = ClassAd(parent=ClassAd({"b": right})), ClassAd({"a": left})
    written = Expr.of(right).wire.decode()
    for text in (f"TARGET.a {symbol} b", f"TARGET.a {symbol} {written}", f"a {symbol} {written}"):
        assert parse(text).evaluate(my, target, 0) is BINARY[symbol](left, right)
