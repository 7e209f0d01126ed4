import pytest

from roost.classads import ClassAd, parse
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
