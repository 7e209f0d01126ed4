import json

import pytest

from roost.classads import ERROR, UNDEFINED, AbsTime, ClassAd, ParseError, RelTime, parse
from roost.classads.formats import format_ads, format_value, read_ads

ADS = [
    ClassAd(
        {
            "Name": 'é <&> "q" \\d',
            "LooksLikeOne": "/Expr(1)/",
            "Load": 0.25,
            "Up": True,
            "Start": parse('Owner =?= "a\\"b" && !Busy'),
            "Cards": [{"Mem": 8, "Free": parse("Mem - 1")}, [], UNDEFINED],
            "Broken": ERROR,
            "Since": AbsTime(86400, -3600),
            "Span": RelTime(90),
        }
    ),
    ClassAd({"Name": "second"}, ClassAd({"Cpus": -2})),
]


@pytest.mark.parametrize("style", ["long", "new", "json", "jsonl", "xml"])
@pytest.mark.parametrize("ads", [ADS, []], ids=["ads", "none"])
def test_round_trip_with_the_style_detected(style, ads):
    assert read_ads("".join(format_ads(ads, style))) == ads


PRINTED = {
    "long": "a = 1.5\nB = x =?= 1\n\n",
    "new": "{\n[ a = 1.500000000000000E+00; B = x is 1 ]\n}\n",
    "json": '[\n{\n  "a": 1.5,\n  "B": "\\/Expr(x is 1)\\/"\n}\n]\n',
    "jsonl": '{"a": 1.5,"B": "\\/Expr(x is 1)\\/"}\n',
    "xml": '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n<c>\n'
    '    <a n="a"><r>1.500000000000000E+00</r></a>\n    <a n="B"><e>x is 1</e></a>\n</c>\n</classads>\n',
}


@pytest.mark.parametrize(("style", "text"), PRINTED.items(), ids=PRINTED)
def test_printing(style, text):
    assert "".join(format_ads([ClassAd({"B": parse("x is 1"), "a": 1.5})], style)) == text


def test_json_is_json():
    assert json.loads("".join(format_ads(ADS, "json")))[0]["Cards"][0] == {
        "Mem": 8,
        "Free": "/Expr(Mem - 1)/",
    }


def test_autoformat_values():
    values = ["a b", 2.0, 1 / 3, True, UNDEFINED, ["a", 1], parse('"s"')]
    printed = ["a b", "2.0", "0.3333333333333333", "true", "undefined", '{ "a",1 }', "s"]
    assert list(map(format_value, values)) == printed


def test_a_dump_as_people_save_it():
    text = '-- Schedd: here\n\n# note\nCpus=1\n  Dir = "C:\\"  \n \n\nCPUS = 2\n*** end\nCpus = 3'
    ads = read_ads("\ufeff" + text.replace("\n", "\r\n"))
    assert [ad.items() for ad in ads] == [[("Cpus", 1), ("Dir", "C:\\")], [("CPUS", 2)], [("Cpus", 3)]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("A = 1\n\nA = 1\nB = (2\n", r"B: expected '\)', found the end \(line 4, column 7\)"),
        ("A = 1\nTotal slots\n", r"expected Name = value, found 'Total slots' \(line 2"),
        ("[a = 1]\n[b = ]", "line 2"),
        ('[{"a": 1},\n{"b" 2}]', "not JSON.*line 2"),
        ('[{"a": "\\/Expr(1 +)\\/"}]', "a: expected a value"),
        ('[{"a": 1}, 2]', "JSON object"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "too deep"),
        ('<c><a n="x"><i>one</i></a></c>', "not ClassAd XML"),
        ('<!DOCTYPE c [<!ENTITY a "b">]><c/>', "entities"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_the_place(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        read_ads(text)


def test_equal_values_of_other_types_or_signs_keep_their_own_text():
    values = [0, False, 0.0, -0.0, 0]
    texts = ["".join(format_ads([ClassAd({"A": value})], "jsonl")) for value in values]
    assert texts == [f'{{"A": {text}}}\n' for text in ("0", "false", "0.0", "-0.0", "0")]


@pytest.mark.parametrize("style", ["long", "jsonl"])
def test_ads_that_share_a_parent_print_as_they_would_alone(style):
    parents = [ClassAd({"b": 1, "D": "x"}), ClassAd({"b": 2})]
    own = [
        {"A": 1, "d": "y"},
        {"A": 1.0, "d": "z"},
        {"A": 3},
        {"a": 3},
        {"C": 0.0},
        {"C": -0.0},
        {},
        {"C": 1},
    ]
    ads = [ClassAd(values, parent) for parent in parents for values in own]
    assert list(format_ads(ads, style)) == list(format_ads([ad.flattened() for ad in ads], style))
