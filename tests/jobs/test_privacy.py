import pytest
from submitting import Desk

from roost.classads import ClassAd, parse
from roost.config import Config
from roost.daemons.execution.launcher import Launcher
from roost.daemons.execution.process_trees import StartError
from roost.daemons.schedd.storage.job_usage import job_usage
from roost.jobs.match_expansion import expand_matched
from roost.jobs.privacy import public_ad

SHOWN = [
    ("Environment", "TOKEN=secret", None),
    ("env", "TOKEN=secret", None),
    ("MATCH_EXP_Environment", "TOKEN=secret", None),
    ("TransferInput", "a,https://me:secret@h/b?sig=secret,c", "a,https://h/b,c"),
    ("SUBMIT_TransferInput", "https://me:secret@h/b", "https://h/b"),
    ("TransferOutputRemaps", r"a=https://me:se\;cret@h/a;b=c", "a=https://h/a;b=c"),
    ("OutputDestination", "https://me:se,cret@h/", "https://h/"),
    ("Cmd", parse('strcat("https://me:secret@h/", "x")'), None),
    ("Arguments", "-Dag a.dag -InsertEnv 'A=1;TOKEN=secret'", "-Dag a.dag ..."),
    ("Arguments", "-n 3", "-n 3"),
    ("Out", "a?b@c", "a?b@c"),
]


@pytest.mark.parametrize(("name", "value", "shown"), SHOWN)
def test_others_see_no_secret_in_a_job_or_its_cluster(name, value, shown):
    for job in (ClassAd({name: value}, ClassAd()), ClassAd(parent=ClassAd({name: value}))):
        assert public_ad(job).get(name) == shown
        assert job[name] == value


def test_an_expansion_of_the_environment_is_not_recorded():
    job = ClassAd({"Environment": "T=secret", "Arguments": "$$([Environment])", "Note": "$$([1 + 1])"})
    expanded, records = expand_matched(job, ClassAd(), 0)
    assert (expanded["Arguments"], records) == ("T=secret", {"MATCH_EXP_Note": "2"})


URL = "https://me:hunter2@h/a.sif?sig=hunter2/hunter2"
COMMANDS = [
    *("input", "output", "error", "transfer_input_files", "transfer_common_input"),
    *("output_destination", "container_image"),
]
LINES = [f"{command} = {URL}" for command in COMMANDS] + [
    f'transfer_output_remaps = "a = {URL}"',
    f'+Cmd = "{URL}"',
    f'+CommonInputFiles = "{URL}"',
    f'+SingularityImage = "{URL}"',
    f'+TransferPlugins = "x = {URL}"',
]


@pytest.mark.parametrize("line", LINES)
def test_no_command_that_takes_a_url_shows_its_secrets(line, tmp_path):
    [job] = Desk(tmp_path).ads(f"executable = /bin/true\n{line}\nqueue")
    assert "hunter2" in str(job.flattened())
    assert "hunter2" not in str(public_ad(job).flattened())
    assert "hunter2" not in str(job_usage(job, []))


@pytest.mark.parametrize("text", ["A=1 hunter2", "A='hunter2"])
def test_a_hold_reason_does_not_quote_the_environment(text):
    with pytest.raises(StartError, match="environment") as raised:
        Launcher(Config()).launch(ClassAd({"Environment": text}), 0, "/bin/true", "/", "/", {}, {})
    assert "hunter2" not in raised.value.failure.reason
