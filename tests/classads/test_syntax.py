import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from roost.classads import AbsTime, ClassAd, Expr, ParseError, RelTime, parse

PRINTED = {
    "a=?=b||!c": ("a is b ||  !c", "a =?= b ||  !c"),
    "f( 1,2.50 )[0].x": ("f(1,2.500000000000000E+00)[0].x", "f(1,2.5)[0].x"),
    "((my.A))?{}:[b=1e20;]": (
        "((my.A)) ? {  } : [ b = 1.000000000000000E+20 ]",
        "((my.A)) ? {  } : [ b = 1E+20 ]",
    ),
    r'"é\t\"" /* joined */': (r'"\303\251\t\""', '"é\t\\""'),
    "'is'+'a b'- -1": ("'is' + 'a b' - -1", "'is' + 'a b' - -1"),
    "3.0": ("3.000000000000000E+00", "3.0"),
}


@pytest.mark.parametrize(("text", "printed"), PRINTED.items(), ids=PRINTED)
def test_printing_in_both_syntaxes(text, printed):
    assert (str(parse(text)), parse(text).text(old=True)) == printed


@pytest.mark.parametrize(
    ("text", "old", "value"),
    [
        (r'"a\tb\101"', False, "a\tbA"),
        (r'"a\tb\101"', True, r"a\tb\101"),
        (r'"say \"hi\""', True, 'say "hi"'),
        (r'"C:\work\"', True, "C:\\work\\"),
        ('"a" "b"', False, "ab"),
    ],
)
def test_strings(text, old, value):
    assert parse(text, old).evaluate(None, None, 0) == value


MISTAKES = {
    "Memory > 2GB": ("numbers in expressions take no unit", 10),
    'OpSys = "LINUX"': ("write == to compare", 6),
    "a and b": ("write && for and", 2),
    "x == \u201cLINUX\u201d": ("curly quote", 5),
    "x\xa0> 1": ("non-breaking space", 1),
    'x == "LINUX': ("never closed", 5),
    "1 /* 2": ("comment is never closed", 2),
    "(1 + 2": (r"expected '\)', found the end", 6),
    "{1,}": ("expected a value", 3),
    "": ("expected a value", 0),
    "007": ("starts with 0", 0),
    "5. + 1": ("needs a digit", 0),
    "9223372036854775808": ("64-bit", 0),
    r'"a\0"': ("NUL", 0),
    'absTime("soon")': ("is not a time", 8),
}


@pytest.mark.parametrize(("text", "complaint"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_named_and_placed(text, complaint):
    with pytest.raises(ParseError, match=complaint[0]) as caught:
        parse(text)
    assert caught.value.position == complaint[1]


def test_clauses_ignore_grouping():
    clauses = parse("((a && (b || c)) && (d > 1))").clauses()
    assert clauses == [parse("a"), parse("b || c"), parse("d > 1")]


def test_references():
    expr = parse("A + my.B + TARGET.c + [x = 1; y = x + D].y")
    assert expr.references == {("", "a"), ("my", "b"), ("target", "c"), ("", "d")}


@pytest.mark.parametrize(
    ("text", "volatile", "opaque"),
    [
        ("formatTime(QDate)", False, False),
        ("formatTime()", True, False),
        ("{CurrentTime}", True, False),
        ("1 + random(3)", True, False),
        ("eval(x)", False, True),
        ("TARGET[x]", False, True),
    ],
)
def test_volatile_and_opaque(text, volatile, opaque):
    assert (parse(text).volatile, parse(text).opaque) == (volatile, opaque)


TOKEN_TEXT = r"""1 -2 .5 1e999 a MY true 'b\'' "s" "\351" f( ( ) [ ] { } , ; = . - ! ?: ? : is && < // \ """
TOKENS = [*TOKEN_TEXT.split(), " "]


def shape(expr):
    return [(type(node), len(node.children)) for node in expr.node.walk()]


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=7).map("".join) | st.text(max_size=8), st.booleans())
@example("1 .a", False)
@example("- 1", False)
@example("a.'true' + 'f g'()", False)
def test_text_is_refused_or_survives_the_wire(text, old):
    try:
        expr = parse(text, old)
    except ParseError:
        return
    again = parse(expr.wire)
    assert (again, shape(again)) == (expr, shape(expr))


VALUES = st.recursive(
    st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.booleans()
    | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
    | st.builds(RelTime, st.floats(-1e9, 1e9))
    | st.builds(AbsTime, st.integers(-(2**40), 2**40), st.integers(-50_000, 50_000)),
    st.lists,
    max_leaves=4,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(VALUES)
def test_values_survive_the_wire(value):
    assert parse(Expr.of(value).wire).evaluate(ClassAd(), None, 0) == value
