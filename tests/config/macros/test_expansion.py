import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.config.macros import WORKING_FOLDER, MacroError, expand, template

MACROS = {
    "word": "owl",
    "n": "6",
    "sum": "$(n) + 1",
    "empty": "",
    "which": "word",
    "list": "oak, ash , elm",
    "file": "/srv/runs/june/out.tar.gz",
    "quoted": '"two words.txt"',
    "loop": "$(back)",
    "back": "$(loop)",
    WORKING_FOLDER: "/home/a",
}


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(WORD)s", "owls"),
        ("<$(absent)>", "<>"),
        ("$(empty:none) $(word:none) $(absent:$(absent:$(n)))", "none owl 6"),
        ("$(absent:a-b)", "$(absent:a-b)"),
        ("$($(which))", "owl"),
        ("$(DOLLAR)(word)", "$(word)"),
        ("$word ${word} $(word $NOPE(word)", "$word ${word} $(word $NOPE(word)"),
        ("$$(word) $$([$(n) + 1])", "$$(word) $$([6 + 1])"),
        ("$ENV(BIRD) $ENV(NO_BIRD) $ENV(NO_BIRD:$(word))", "wren UNDEFINED owl"),
        ("$INT(sum) $INT(-2.9) $INT($(n) * 2) $INT(max({1, 4}))", "7 -2 12 4"),
        ("$INT(n,run%03d) $INT(255,%lX%%)", "run006 FF%"),
        ("$INT(-1,%x) $INT(-1,%llu) $INT(8,%#o)", "ffffffff 18446744073709551615 010"),
        ("$REAL(n) $REAL(1/4.0) $REAL(n,%.0f)", "6 0.25 6.0"),
        ("$STRING(quoted,[%.3s]) $STRING(file)", "[two] /srv/runs/june/out.tar.gz"),
        ("$EVAL(sum) $EVAL(quoted) $EVAL(1 < 2) <$EVAL(1 +)>", "7 two words.txt true <>"),
        ("$CHOICE(1, list) $CHOICE(2 - 2, a, b)", "ash a"),
        ("$SUBSTR(word, 1) $SUBSTR(word, -2, 1) $SUBSTR(word, 0, -1) <$SUBSTR(word, 9)>", "wl w ow <>"),
        ("$RANDOM_CHOICE(word) $RANDOM_INTEGER(4, 6, 5)", "owl 4"),
        ("$Fp(file) $Fd(file) $Fdb(file) $Fdd(file)", "/srv/runs/june/ june/ june runs/june/"),
        ("$Fn(file) $Fx(file) $Fxb(file) $Fdnx(file)", "out.tar .gz gz june/out.tar.gz"),
        ("$Fn(quoted) $Fqn(quoted) $Fqax(quoted)", "two words \"two words\" '.txt'"),
        ("$Ff(a/b) $Fw(a/b) $BASENAME(file, .tar.gz) $DIRNAME(a/b)", "/home/a/a/b a\\b out a/"),
    ],
)
def test_expansion(text, expanded, monkeypatch):
    monkeypatch.setenv("BIRD", "wren")
    assert expand(text, MACROS.get) == expanded


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$(loop)", "refers to itself"),
        ("$INT(word)", "owl does not evaluate to an integer"),
        ("$INT(n,%s)", "not a valid format"),
        ("$INT(n,%d%d)", "not a valid format"),
        ("$INT(n,%999999999d)", "wider than"),
        ("$REAL(word)", "does not evaluate to a real"),
        ("$CHOICE(3, list)", "out of range"),
        ("$CHOICE(0, absent)", "no list named"),
        ("$SUBSTR(word)", "no start"),
        ("$RANDOM_INTEGER(2, 1)", "nothing to choose"),
        ("$(" * 100 + "a" + ")" * 100, "inside each other"),
    ],
)
def test_refusal(text, cause):
    with pytest.raises(MacroError, match=cause):
        expand(text, MACROS.get)


@pytest.mark.parametrize(
    ("leaf", "cause"), [("", "substitutions"), ("x" * 10_000, "characters")], ids=["work", "size"]
)
def test_doubling_is_cut_short(leaf, cause):
    macros = {f"m{n}": f"$(m{n + 1})$(m{n + 1})" for n in range(60)} | {"m60": leaf}
    with pytest.raises(MacroError, match=cause):
        expand("$(m0)", macros.get)


def test_functions_that_call_themselves_are_refused():
    with pytest.raises(MacroError, match="refers to itself"):
        expand("$(a)", {"a": "$(b:$(b:$(b:$(b:$INT(a)))))"}.get)


def test_a_template_knows_what_it_reads():
    assert template("$(sum) $Fn(file)").reads(MACROS.get) == ({"sum", "n", "file"}, False)
    assert template("$RANDOM_INTEGER(1,9)").reads(MACROS.get).volatile
    assert template("$($(which))").reads(MACROS.get).volatile


def test_binding_leaves_only_what_varies():
    assert template("$(word).$(sum)").bind(MACROS.get, {"step"}).constant == "owl.6 + 1"
    bound = template("$(word).$(sum)").bind(MACROS.get, {"n"})
    assert bound.expand({"sum": "$(n)", "n": "9"}.get) == "owl.9"


PIECES = ["$", "$(", "(", ")", ":", ",", " ", "-1", "%d", "$INT(", "$Fdn(", "$SUBSTR(", "$CHOICE(", *MACROS]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS)
def test_binding_never_changes_the_result(text):
    changed = MACROS | {"n": "2"}
    try:
        expected = expand(text, changed.get)
    except MacroError:
        return
    assert template(text).bind(MACROS.get, {"n"}).expand(changed.get) == expected
