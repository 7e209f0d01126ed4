from hypothesis import given, settings
from hypothesis import strategies as st

from roost.protocol.core import NEVER
from roost.protocol.deadlines import Deadlines

ORDERS = st.tuples(st.sampled_from(["set", "set_by", "cancel", "take"]), st.integers(0, 4), st.integers(0, 9))


@settings(derandomize=True)
@given(st.lists(ORDERS))
def test_deadlines_agree_with_a_plain_dictionary(orders):
    deadlines, model = Deadlines(), {}
    for verb, key, moment in orders:
        if verb == "take":
            due = sorted((key for key in model if model[key] <= moment), key=model.pop)
            assert list(deadlines.take_due(moment)) == due
        elif verb == "cancel":
            deadlines.cancel(key)
            model.pop(key, None)
        else:
            getattr(deadlines, verb)(key, moment)
            if verb == "set" or moment < model.get(key, NEVER):
                model.pop(key, None)
                model[key] = moment
        assert deadlines.next_at == min(model.values(), default=NEVER)
        assert deadlines.due_at(key) == model.get(key, NEVER)


def test_moving_a_deadline_takes_no_more_memory():
    deadlines = Deadlines()
    deadlines.set("first", 0)
    for moment in range(1, 10_000):
        deadlines.set("moved", moment)
    assert len(deadlines._heap) < 100
    assert list(deadlines.take_due(9_999)) == ["first", "moved"]
