import itertools
import os
import pwd
import random
import re
import time
from pathlib import Path

import pytest

from roost.classads import ERROR, UNDEFINED, ClassAd, parse, site
from roost.classads.functions import FUNCTIONS
from roost.classads.patterns import pattern_error

NOON = 1_720_094_400  # Thursday 4 July 2024, 12:00 UTC
AD = ClassAd({"Sum": parse("x+TARGET.Y+Known"), "Known": parse("z"), "Pair": [1, 2]})

CASES = {
    "isInteger(true)": False,
    "isList({})": True,
    "isError(noSuchFunction())": True,
    "size(1, 2)": ERROR,
    'int(" -12.9 MB")': -12,
    'int("MB")': ERROR,
    'real("0x10")': 16.0,
    'bool("FALSE")': False,
    'bool("no")': UNDEFINED,
    "string({1.5, x})": "{ 1.500000000000000E+00,x }",
    "round(2.5)": 2,
    "floor(-0.5)": -1,
    "ceiling(undefined)": ERROR,
    "pow(-2, 3)": -8,
    "pow(4, -1)": 0.25,
    "quantize(1500, 1024)": 2048,
    "quantize(3, {2, 4.5})": 4.5,
    "quantize(9, {2, 4})": 12,
    "quantize(2.2, 1)": 3.0,
    "sum({1, undefined, 2.5})": 3.5,
    "avg({1, 2})": 1.5,
    "avg({})": 0,
    "max({3, 0.5})": 3.0,
    'min({1, "a"})': ERROR,
    'member("B", {1, "b"})': True,
    'identicalMember("B", {"b"})': False,
    'anyCompare(">", {1, 5}, 4)': True,
    'allCompare(">", {1, 5}, 4)': False,
    'size("naïve")': 6,
    'strcat("n", 1, true)': "n1true",
    'strcat("n", nope)': UNDEFINED,
    'join("-", {"a", undefined, 2})': "a-2",
    'join({"a", "b"})': "ab",
    'toUpper("straße")': "STRAßE",
    'substr("roosting", -3)': "ing",
    'substr("roosting", 1, -3)': "oost",
    'strcmp("a", "B")': 1,
    'stricmp("a", "B")': -1,
    'versionLT("8.9.7", "8.10.0")': True,
    'versionLT("1.010", "1.09")': True,
    'version_in_range("9.0", "8.9", "10")': True,
    'split("a, b,,c")': ["a", "b", "", "c"],
    'splitUserName("ada")': ["ada", ""],
    'splitSlotName("node")': ["", "node"],
    'stringListSize("a, b,,c")': 3,
    'stringListSum("1;2.5", ";")': 3.5,
    'stringListMax("-4,-2")': -2,
    'stringListAvg("1,2")': 1,
    'stringListMember("b", "a, b")': True,
    'stringListMember("b", nope)': False,
    'stringListIMember("B", "a, b")': True,
    'stringListSubsetMatch("a,c", "a,b")': False,
    'stringListISubsetMatch("A", "a,b")': True,
    'stringListsIntersect("a,b", "c b")': True,
    'regexp("^NODE\\\\d+$", "node12", "i")': True,
    'regexp("*.org", "a.org")': ERROR,
    'regexp("a", nope)': UNDEFINED,
    'regexpMember("^b", {undefined, "ab"})': UNDEFINED,
    'stringList_regexpMember("^b", "ab, bc")': True,
    'regexps("(.+)@(.+)", "<ada@lab", "\\\\2:\\\\1")': "lab:<ada",
    'regexps("(a)", "a", "\\\\2")': ERROR,
    'replace("o", "roost", "0")': "r0ost",
    'replaceAll("o", "roost", "0")': "r00st",
    'replaceAll("x*", "ab", "-")': "-a-b-",
    "time()": NOON,
    "interval(93784)": "1+02:03:04",
    "interval(-61)": "-1:01",
    'formatTime(time(), "%a %H:%M %Z")': "Thu 07:00 CDT",
    'formatTime(absTime(time(), 3600), "%H")': "13",
    'formatTime(splitTime(time()), "%F %H")': "2024-07-04 07",
    "string(currentTime())": "2024-07-04T07:00:00-05:00",
    "int(dayTime())": 7 * 3600,
    "int(timeZoneOffset())": -5 * 3600,
    "getDayOfWeek(absTime())": 4,
    "getHours(relTime(93784))": 2,
    "splitTime(relTime(-3700)).Hours": -1,
    'int(absTime("2024-07-04T14:00:00+02:00"))': NOON,
    'int(absTime(strcat("2024-07-04 07:00")))': NOON,
    'int(relTime("1d 2h 3m 4s"))': 93784,
    'int(relTime("-2:03"))': -123,
    "ifThenElse(1, 2, 1 / 0)": 2,
    'eval("1 +")': ERROR,
    "unparse(Sum)": "x + TARGET.Y + Known",
    "unparse(Pair)": "\n   {\n      1,\n      2\n   }",
    "unresolved(Sum)": "Y,x,z",
    'unresolved(Sum, "^Z")': True,
    "argsToList(\"a 'b c'\")": ["a", "b c"],
    'listToArgs({"a", "b c"})': "a b' 'c",
    'listToArgs({"b c"}, 1)': ERROR,
    'envV1ToV2("|B=;|A=1")': "A=1 B=;",
    'mergeEnvironment("A=1 B=2", nope, "A=3")': "A=3 B=2",
    'userHome("nobody-has-this-name", "/tmp")': "/tmp",
}


@pytest.fixture
def chicago():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST6CDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def value_of(text):
    return parse(text).evaluate(AD, None, NOON)


@pytest.mark.usefixtures("chicago")
@pytest.mark.parametrize(("text", "expected"), CASES.items(), ids=CASES)
def test_function(text, expected):
    value = value_of(text)
    assert (type(value), value) == (type(expected), expected)


ODD_VALUES = r"""
    undefined error true 0 -9223372036854775808 -1e308 1e999 real("NaN") ("") ("\377%(")
    {} {{1},x} [a=1] absTime(1e300,1e9) relTime(-1e999)
"""


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_any_arguments_give_a_value_that_can_be_sent(function):
    chance = random.Random(function.name)
    for count in range(5):
        rows = list(itertools.product(ODD_VALUES.split(), repeat=count))
        for row in chance.sample(rows, min(len(rows), 100 if count in function.arity else 1)):
            result = parse(f"{function.name}({','.join(row)})").simplify(None, None, NOON)
            assert parse(result.wire) == result


def test_random_follows_the_seed():
    def draws():
        random.seed(5)
        return value_of("{random(10), random(10), random(), random(0.5)}")

    first, second, fraction, small = draws()
    assert draws() == [first, second, fraction, small]
    assert {first, second} <= set(range(10))
    assert 0 <= fraction < 1
    assert 0 <= small < 0.5
    assert value_of("random(0)") is ERROR


def test_pattern_error_names_the_cause():
    assert pattern_error("a(b", "i") == "missing closing parenthesis, at offset 3"
    assert pattern_error(r".*\.org") is None


def test_user_map(monkeypatch, tmp_path):
    text = "# groups\n* ada physics,Maths\n* /^(.+)@LAB$/i lab_\\1\n* bob@lab unreached\n"
    (tmp_path / "map").write_text(text)
    monkeypatch.setattr(site, "_lookup", None)
    site.use_settings({"CLASSAD_USER_MAPDATA_g": text, "CLASSAD_USER_MAPFILE_f": str(tmp_path / "map")}.get)
    for name in "gf":
        assert value_of(f'userMap("{name}", "ada")') == "physics,Maths"
        assert value_of(f'userMap("{name}", "ada", "maths")') == "Maths"
        assert value_of(f'userMap("{name}", "ada", undefined)') == "physics"
        assert value_of(f'userMap("{name}", "bob@lab")') == "lab_bob"
        assert value_of(f'userMap("{name}", "eve", "x", "guests")') == "guests"
    assert value_of('userMap("other", "ada")') is UNDEFINED


def test_user_home_can_be_turned_off(monkeypatch):
    account = pwd.getpwuid(os.getuid())
    monkeypatch.setattr(site, "_lookup", None)
    assert value_of(f'userHome("{account.pw_name}")') == account.pw_dir
    site.use_settings({"CLASSAD_ENABLE_USER_HOME": "False"}.get)
    assert value_of(f'userHome("{account.pw_name}")') is UNDEFINED


def test_the_manual_lists_every_function():
    words = set(re.findall(r"\w+", (Path(__file__).parents[2] / "docs/reference/classads.md").read_text()))
    assert {function.name for function in FUNCTIONS.values()} <= words
