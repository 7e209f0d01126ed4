"""Hostile input ends in ParseError or ERROR, after a bounded amount of work."""

import pytest

from roost.classads import ERROR, MAX_COST, ClassAd, ParseError, parse, spent
from roost.classads.limits import MAX_DEPTH, MAX_NESTING, MAX_TEXT, MAX_TOKENS, meter

NESTINGS = {
    "parentheses": ("(", ")"),
    "lists": ("{", "}"),
    "ads": ("[a=", "]"),
    "calls": ("int(", ")"),
    "negations": ("!", ""),
    "conditionals": ("0?0:", ""),
    "defaults": ("x?:", ""),
    "selections": ("", "[0]"),
}


@pytest.mark.parametrize(("before", "after"), NESTINGS.values(), ids=NESTINGS)
def test_nesting(before, after):
    deepest = parse(before * (MAX_NESTING - 1) + "1" + after * (MAX_NESTING - 1))
    assert parse(deepest.wire) == deepest
    assert not deepest.volatile
    assert (deepest.evaluate(None, None, 0) is ERROR) == (after == "[0]")
    with pytest.raises(ParseError, match="nested more than"):
        parse(before * 5000 + "1" + after * 5000)


@pytest.mark.parametrize(
    "text",
    [f'"{"x" * MAX_TEXT}"', f'"{"é" * (MAX_TEXT // 4)}"', "1+" * (MAX_TOKENS // 2) + "1", "x" * 300],
    ids=["text", "text with escapes", "tokens", "name"],
)
def test_too_much_text(text):
    with pytest.raises(ParseError, match=r"longer than|more than"):
        parse(text)


def test_long_flat_chains_work():
    hosts = parse(" || ".join(f'Machine == "node{n}"' for n in range(5000)))
    assert hosts.evaluate(None, ClassAd({"Machine": "NODE4999"}), 0) is True
    assert len(parse("&&".join("x" * 5000)).clauses()) == 5000
    assert parse("+".join("1" * 5000)).evaluate(None, None, 0) == 5000


def ladder(first, step, rungs):
    """An ad in which a0 is `first`, and each of a1, a2... is `step` with @ for the one before."""
    definitions = [first, *(step.replace("@", f"a{n}") for n in range(rungs))]
    return ClassAd({f"a{n}": parse(text) for n, text in enumerate(definitions)} | {"top": parse(f"a{rungs}")})


def test_a_long_chain_of_references_works():
    assert ladder("0", "@ + 1", MAX_DEPTH - 1).evaluate("top", 0) == MAX_DEPTH - 1


BIG = '"' + "x" * 50_000 + '"'
RUNAWAYS = {
    "a cycle": ("top", "isError(@)", 1),
    "a cycle through eval": ('eval("a0")', "@", 1),
    "a list that holds itself": ("{a0}", "@", 1),
    "a member that is itself": ("{a0[0]}", "@[0]", 1),
    "too many references": ("0", "@ + 1", MAX_DEPTH + 5),
    "deep trees, many references": ("1", "int(" * 90 + "@" + ")" * 90, 50),
    "doubling work": ("1", "@ + @", 60),
    "doubling strings": ('"ab"', "strcat(@, @)", 60),
    "doubling lists": ("1", "{@, @}", 60),
    "a squaring replacement": (BIG, 'replaceAll("x", @, @)', 1),
    "a long separator": (BIG, 'join(@, split(replaceAll("x{10}", @, "x ")))', 1),
    "comparing long strings": (BIG, "{" + ",".join(["@ == @"] * 1000) + "}", 1),
    "backtracking": ('"' + "a" * 40 + '!"', 'regexp("(a+)+$", @)', 1),
    "backtracking at every start": (BIG, 'regexp("x{0,20}x{0,20}[^x]", @)', 1),
    "a pattern that lifts its limit": ('"a"', 'regexp("(*LIMIT_HEAP=9999999)a", @)', 1),
}


@pytest.mark.parametrize("arguments", RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_is_an_error(arguments):
    ad, before = ladder(*arguments), spent()
    assert ad.evaluate("top", 0) is ERROR
    assert spent() - before < 2 * MAX_COST
    assert meter.depth == 0
    assert parse("size(a)").evaluate(ClassAd({"a": parse("{1}")}), None, 0) == 1


def test_the_meter_charges_the_same_each_time():
    expr, ad = parse('regexp("b+c", x) && y'), ClassAd({"x": "aabbbc", "y": parse("1 + 1")})
    costs = set()
    for _ in range(3):
        before = spent()
        expr.evaluate(ad, None, 0)
        costs.add(spent() - before)
    assert len(costs) == 1
    assert costs.pop() > expr.node.size
