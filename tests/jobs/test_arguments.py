import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classads import ClassAd
from roost.jobs.arguments import (
    arguments_as_typed,
    arguments_of,
    environment_of,
    join_new,
    split_new,
    unescape_old,
    unwrap,
    wrap,
)


@settings(derandomize=True)
@given(st.lists(st.text(" \t\n'\"\\a$\u00a0", max_size=6), max_size=5))
def test_any_words_survive_a_submit_files_quoting(words):
    assert split_new(unwrap(wrap(join_new(words)))) == words


@pytest.mark.parametrize(("kept", "shown"), [("-c echo' 'a' '>&2", "-c 'echo a >&2'"), ("a 'b", "a 'b")])
def test_arguments_are_shown_as_a_shell_would_take_them(kept, shown):
    assert arguments_as_typed(ClassAd({"Arguments": kept}), 0) == shown


@pytest.mark.parametrize(
    ("read", "text", "phrase"),
    [
        (unwrap, '"a""', "Unterminated"),
        (unwrap, '"a" b', "following double-quote"),
        (unescape_old, r'\"a"', "unescaped"),
        (split_new, "a 'b''", "Unbalanced"),
    ],
)
def test_malformed_text(read, text, phrase):
    with pytest.raises(ValueError, match=phrase):
        read(text)


@pytest.mark.parametrize(
    ("ad", "words"),
    [
        ({}, []),
        ({"Args": " 'a  b' "}, ["'a", "b'"]),
        ({"Arguments": "'a  b' ''", "Args": "old"}, ["a  b", ""]),
        ({"Arguments": "", "Args": "edited"}, ["edited"]),
    ],
)
def test_arguments_of_an_ad(ad, words):
    assert arguments_of(ClassAd(ad), 0) == words


@pytest.mark.parametrize(
    "ad",
    [{"Environment": "A='x y' B=c=d"}, {"Env": "A=x y; B=c=d;"}, {"Env": "A=x y|B=c=d", "EnvDelim": "|"}],
)
def test_environment_of_an_ad(ad):
    assert environment_of(ClassAd(ad), 0) == {"A": "x y", "B": "c=d"}
