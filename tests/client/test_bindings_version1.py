"""Version 1 of the bindings: what it has that version 2 dropped."""

import pickle
from datetime import datetime
from pathlib import Path

import pytest

from roost.client import Client, TemporaryPool
from roost.client import classad1 as classad
from roost.client import htcondor1 as htcondor
from roost.client.classad1 import Attribute, ExprTree


@pytest.fixture(scope="module")
def config_path():
    with TemporaryPool() as pool:
        yield pool.config_path


@pytest.fixture
def schedd(config_path, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", config_path)
    monkeypatch.chdir(tmp_path)
    return htcondor.Schedd()


def held(**commands):
    return htcondor.Submit({"executable": "/bin/true", "hold": True, **commands})


def rows(schedd, cluster, *names):
    ads = schedd.xquery(requirements=Attribute("ClusterId") == cluster, projection=list(names))
    return [tuple(ad.get(name) for name in names) for ad in ads]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (ExprTree("1 + 2") * 3, 9),
        (10 - (Attribute("a") - 1), 7),
        ((Attribute("a") == 4).and_(Attribute("s") != "y"), True),
        (Attribute("missing").is_(classad.Value.Undefined), True),
        (Attribute("missing") > 1, classad.Value.Undefined),
        (Attribute("a") << 1 | 1, 9),
        (classad.Function("strcat", Attribute("s"), 1), "x1"),
        (classad.Literal(ExprTree("1 + 1")), 2),
    ],
    ids=str,
)
def test_operators_build_expressions_that_keep_their_meaning_as_text(expression, value):
    ad = classad.ClassAd({"a": 4, "s": b"x"})
    assert expression.eval(ad) == ExprTree(str(expression)).eval(ad) == value


def test_values_come_out_of_an_ad_as_in_version_1():
    moment = datetime(2030, 1, 1, 12)
    ad = classad.ClassAd({"a": 1, "b": ExprTree("a + 1"), "n": {"x": None}, "t": moment})
    assert (ad["b"].eval(), int(ad["b"]), ad["t"]) == (2, 2, moment)
    assert ad["n"] == {"x": classad.Value.Undefined}
    assert not ad["n"]["x"]
    assert ad.flatten(Attribute("b") < Attribute("c")).sameAs(ExprTree("2 < c"))
    assert type(pickle.loads(pickle.dumps(ad))) is classad.ClassAd


def test_a_python_function_can_be_registered():
    classad.register(lambda first, second: first + second, "joinedForTest")
    assert ExprTree("joinedForTest({1}, {2, 3})").eval() == [1, 2, 3]


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda: ExprTree("1 +"), SyntaxError),
        (lambda: classad.ClassAd({"a": object()}), classad.ClassAdValueError),
        (lambda: bool(ExprTree("error")), classad.ClassAdEvaluationError),
        (lambda: int(ExprTree("missing")), classad.ClassAdValueError),
        (lambda: classad.parseNext(""), StopIteration),
        (lambda: htcondor.Submit("not a command"), htcondor.HTCondorValueError),
        (lambda: htcondor.JobEventLog("missing.log"), htcondor.HTCondorIOError),
        (
            lambda: htcondor.Collector().locate(htcondor.DaemonTypes.Schedd, "no"),
            htcondor.HTCondorLocateError,
        ),
    ],
)
def test_errors_have_version_1s_types(schedd, use, error):
    with pytest.raises(error):
        use()


def test_a_pool_that_is_down_is_an_io_error(tmp_path, monkeypatch):
    (config := tmp_path / "condor_config").write_text("")
    monkeypatch.setenv("CONDOR_CONFIG", str(config))
    with pytest.raises(htcondor.HTCondorIOError, match="No Roost pool is running"):
        htcondor.Schedd().xquery()


def test_a_description_takes_any_value():
    submit = htcondor.Submit({"a": 1, "b": b"x", "c": None})
    submit["d"] = ExprTree("a+1")
    assert str(submit) == "a = 1\nb = x\nc = undefined\nd = a + 1\n"


def test_a_transaction_queues_its_jobs_when_it_ends(schedd):
    submit = held(arguments="$(Process)", priority=3)
    with schedd.transaction() as transaction:
        cluster = submit.queue(transaction, 2)
        submit["priority"] = 4
        assert submit.queue(transaction) == cluster
        schedd.edit([f"{cluster}.0"], "JobPrio", "9")
        other = held(arguments="$(x)").queue_with_itemdata(transaction, 1, iter([{"x": "red"}]))
        assert rows(schedd, cluster) == []
    assert rows(schedd, cluster, "Args", "JobPrio") == [("0", 9), ("1", 3), ("2", 4)]
    assert rows(schedd, other.cluster(), "Args") == [("red",)]
    with pytest.raises(htcondor.HTCondorValueError):
        submit.queue(transaction)


def test_an_exception_aborts_a_transaction(schedd):
    before = schedd.submit(held()).cluster()

    def fail():
        with schedd.transaction() as transaction:
            held().queue(transaction)
            schedd.edit([f"{before}.0"], "JobPrio", "9")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert [ad["JobPrio"] for ad in schedd.query(f"ClusterId >= {before}", attr_list=["JobPrio"])] == [0]


def test_jobs_are_spooled_by_their_ads_and_followed_to_the_history(schedd):
    Path("in").write_text("hello")
    submit = htcondor.Submit({"executable": "/bin/cp", "arguments": "in copy", "transfer_input_files": "in"})
    cluster = schedd.submit(submit, spool=True).cluster()
    schedd.spool(list(submit.jobs(clusterid=cluster)))
    Client().wait(cluster, timeout=60)
    schedd.retrieve(f"ClusterId == {cluster}")
    assert Path("copy").read_text() == "hello"


def test_actions_events_and_the_history(schedd):
    cluster = schedd.submit(held(log="log")).cluster()
    assert schedd.act(htcondor.JobAction.Remove, [f"{cluster}.0"])["TotalSuccess"] == 1
    Client().wait(cluster, timeout=60, allow_holds=True)
    *_, last = htcondor.JobEventLog("log").events(0)
    assert (last.type, str(last.type)) == (htcondor.JobEventType.JOB_ABORTED, "JOB_ABORTED")
    ad = next(schedd.history(f"ClusterId == {cluster}", ["JobStatus"], 1))
    assert (type(ad), ad["JobStatus"]) == (classad.ClassAd, 3)
    with htcondor.SecMan() as security:
        assert security.ping(htcondor.Collector().locate(htcondor.DaemonTypes.Schedd), "WRITE")
