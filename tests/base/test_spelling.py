import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.spelling import nearest

NAMES = [
    "Arch",
    "Cpus",
    "Memory",
    "HasC",
    "HasMatlab",
    "has_avx",
    "has_sse4_1",
    "RequestMemory",
    "node01",
    "node02",
    "MAX_JOBS",
    "in.csv",
]
GUESSES = {
    "Arhc": "Arch",
    "Cpu": "Cpus",
    "memroy": "Memory",
    "has_matlab": "HasMatlab",
    "HasMatlb": "HasMatlab",
    "RequstMemry": "RequestMemory",
    "node1": "node01",
    **dict.fromkeys(
        [
            "HAS_JAVA",
            "has_avx2",
            "has_sse4_2",
            "GPUs",
            "HasR",
            "hasr",
            "node03",
            "MIN_JOBS",
            "in.tsv",
            "RequestDisk",
        ]
    ),
    "": None,
}


@pytest.mark.parametrize(("typed", "meant"), GUESSES.items())
def test_only_a_typing_error_is_guessed(typed, meant):
    assert nearest(typed, NAMES) == meant


def test_there_is_no_guess_between_equally_near_names():
    assert nearest("stage", ["state", "stake"]) is None


@settings(max_examples=100, derandomize=True)
@given(st.text("abcdef", min_size=4, max_size=12), st.integers(0, 3))
def test_a_letter_left_out_is_always_noticed(name, index):
    assert nearest(name[:index] + name[index + 1 :], [name]) == name
