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
    assert from_arguments(words.split()) == (
        ["w"],
        DagOptions(max_jobs=3, lockfile="w.lock", suppress_notification=True),
    )


@pytest.mark.parametrize("given", [{"maxjobs": "x"}, {"maxjobs": -1}, {"force": "perhaps"}, {"colour": 1}])
def test_a_bad_option_is_named(given):
    with pytest.raises(UserError, match=next(iter(given))):
        DagOptions.of(given)


def test_the_bindings_names_are_understood():
    given = {"DoRecov": True, "AddToEnv": "A=1", "GetFromEnv": "B", "AppendFile": "f", "DebugLevel": 4}
    assert DagOptions.of(given) == DagOptions(
        do_recovery=True, insert_env=("A=1",), include_env=("B",), insert_sub_file="f"
    )


def test_a_run_has_one_starting_point():
    assert DagOptions.of({"DoRescueFrom": 0, "RescueFile": "r"}).rescue_file == "r"
    with pytest.raises(UserError, match="-DoRescueFrom can not be used with the following flag: -RescueFile"):
        from_arguments(["-RescueFile", "r", "-DoRescueFrom", "2", "w.dag"])
