import pytest

from roost.base.errors import UserError
from roost.jobs.dag.options import DagOptions, from_arguments, to_arguments


def test_options_survive_the_command_line():
    given = {
        "MaxIdle": 0,
        "force": "true",
        "priority": -2,
        "DontAlwaysRunPost": True,
        "insert_env": ["A=1", "B=2"],
    }
    options = DagOptions.of(given | {"AutoRescue": False})
    assert options == DagOptions(
        True, 0, priority=-2, always_run_post=False, auto_rescue=0, insert_env=("A=1", "B=2")
    )
    assert from_arguments(to_arguments(["a b", "-c"], options)) == (["a b", "-c"], options)


def test_htcondors_own_arguments_are_read():
    words = "-p 0 -f -l . -Lockfile w.lock -Dag w -MaxJobs 3 -CsdVersion x -Suppress_notification"
    assert from_arguments(words.split()) == (["w"], DagOptions(max_jobs=3, lockfile="w.lock"))


@pytest.mark.parametrize("given", [{"maxjobs": "x"}, {"maxjobs": -1}, {"force": "perhaps"}, {"colour": 1}])
def test_a_bad_option_is_named(given):
    with pytest.raises(UserError, match=next(iter(given))):
        DagOptions.of(given)
