from hypothesis import given
from hypothesis import strategies as st

from roost.jobs.chirp import join_words, split_words


@given(st.lists(st.binary(min_size=1)))
def test_any_words_survive_a_requests_line(words):
    assert split_words(join_words(words)) == words
