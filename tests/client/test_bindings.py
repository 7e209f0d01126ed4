"""Each test runs on Roost's bindings and on HTCondor's own.

HTCondor's need a real pool, whose condor_config HTCONDOR_TEST_CONFIG names. Without it, that half of the
tests of jobs is skipped. The caller must be allowed to submit there, and the pool must share its files.
"""

import io
import os
import pickle
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib import import_module
from itertools import islice
from pathlib import Path

import pytest

from roost.client import TemporaryPool

PACKAGES = {"roost": "roost.client.", "htcondor": ""}
TIMEOUT_S = 90
SAMPLE = '[a = 1; b = a + 1; l = {1, a, "x", [q = 1]}; n = [x = 1]; u = undefined; r = 1.5; s = "q\\"x"]'


@pytest.fixture(params=PACKAGES)
def classad(request):
    return import_module(PACKAGES[request.param] + "classad2")


@pytest.fixture(scope="module", params=PACKAGES)
def htcondor(request):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if request.param == "roost":
            path = stack.enter_context(TemporaryPool(settings={"NUM_CPUS": 4})).config_path
        elif not (path := os.environ.get("HTCONDOR_TEST_CONFIG")):
            pytest.skip("HTCONDOR_TEST_CONFIG names no HTCondor pool")
        patch.setenv("CONDOR_CONFIG", path)
        module = import_module(PACKAGES[request.param] + "htcondor2")
        module.reload_config()
        yield module


@pytest.fixture
def schedd(htcondor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schedd = htcondor.Schedd()
    yield schedd
    schedd.act(htcondor.JobAction.Remove, f'Iwd == "{tmp_path}" || SUBMIT_Iwd == "{tmp_path}"')


def held(htcondor, queue=None, **commands):
    return htcondor.Submit({"executable": "/bin/true", "hold": "true", **commands}, queue)


def column(schedd, result, name):
    ads = schedd.query(f"ClusterId == {result.cluster()}", ["ProcId", name])
    return [ad.get(name) for ad in sorted(ads, key=lambda ad: ad["ProcId"])]


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_an_ad_is_a_case_blind_mapping(classad):
    ad = classad.ClassAd(SAMPLE)
    assert (ad["A"], ad["r"], ad["s"], ad["u"]) == (1, 1.5, 'q"x', classad.Value.Undefined)
    assert ad["b"] == classad.ExprTree("a+1")
    assert ad["l"] == [1, classad.ExprTree("a"), "x", classad.ClassAd({"q": 1})]
    assert (ad.eval("b"), ad.eval("n")["x"], str(ad.lookup("a"))) == (2, 1, "1")
    del ad["L"]
    assert (sorted(ad), len(ad), "l" in ad, ad.get("l", 5)) == (list("abnrsu"), 6, False, 5)
    assert pickle.loads(pickle.dumps(ad)) == ad
    with pytest.raises(KeyError):
        ad.eval("missing")
    with pytest.raises(TypeError):
        ad[1]


def test_python_values_go_into_an_ad(classad):
    moment = datetime(2030, 1, 1, tzinfo=UTC)
    ad = classad.ClassAd({"a": None, "b": b"x", "c": (1, {"d": True}), "e": classad.Value.Error, "t": moment})
    assert ad["t"] == moment
    del ad["t"]
    assert repr(ad) == '[ a = undefined; b = "x"; c = { 1,[ d = true ] }; e = error ]'


def test_an_ad_is_printed_and_read_back(classad):
    ad = classad.ClassAd({"a": 1, "b": classad.ExprTree("a + 1")})
    assert ad.printOld() == "a = 1\nb = a + 1\n"
    assert ad.printJson() == '{\n  "a": 1,\n  "b": "\\/Expr(a + 1)\\/"\n}'
    assert classad.parseOne(str(ad)) == classad.parseOne(ad.printOld(), classad.Parser.Old) == ad


def test_many_ads_are_read(classad, tmp_path):
    assert [dict(ad) for ad in classad.parseAds("a=1\nb=2\n\nc=3\n")] == [{"a": 1, "b": 2}, {"c": 3}]
    assert dict(classad.parseOne(io.StringIO("a=1\n\nc=3\n"))) == {"a": 1, "c": 3}
    (tmp_path / "ads").write_text("[ a = 1; /* one */ ]\n[ a = 2 ]\n")
    with open(tmp_path / "ads") as file:
        assert [classad.parseNext(file, classad.Parser.New)["a"] for _ in range(2)] == [1, 2]


def test_expressions_are_evaluated_and_matched(classad):
    job = classad.ClassAd("[Need = 2 * Unit; Unit = 4; Requirements = TARGET.Memory >= Need && Fast]")
    slot = classad.ClassAd({"Memory": 8, "Fast": True})
    assert (slot.matches(job), job.matches(slot), job.symmetricMatch(slot)) == (True, False, False)
    assert classad.ExprTree("Need + TARGET.Memory").eval(job, slot) == 16
    assert str(classad.ExprTree("Need + Other").simplify(job)) == "undefined"
    assert classad.ExprTree("1 / 0").eval() is classad.Value.Error
    assert sorted(job.internalRefs(job["Requirements"])) == ["Need", "Unit"]
    assert sorted(job.externalRefs(job["Requirements"])) == ["Fast", "TARGET.Memory"]


def test_bad_text_is_refused_and_strings_are_quoted(classad):
    for make, text in ((classad.ExprTree, "1 +"), (classad.ClassAd, "a = 1")):
        with pytest.raises(classad.ClassAdException):
            make(text)
    assert classad.quote('a"b\\c') == r'"a\"b\\c"'
    assert classad.unquote(r'"a\"b"') == 'a"b'
    with pytest.raises(ValueError, match="ClassAd"):
        classad.unquote("a")


def test_a_description_is_a_mapping_with_a_queue_statement(htcondor):
    submit = htcondor.Submit("name = a\n+Kind = 1\nfile = $(name).txt\nqueue 2 x,y from (\n1 2\n3 4\n)\n")
    submit["name"] = "b"
    assert dict(submit) == {"name": "b", "MY.Kind": "1", "file": "$(name).txt"}
    assert (submit["FILE"], submit.expand("file")) == ("$(name).txt", "b.txt")
    assert submit.getQArgs() == "2 x,y from ("
    assert list(submit.itemdata()) == [{"x": "1", "y": "2"}, {"x": "3", "y": "4"}]
    assert list(htcondor.Submit("queue in (x y)").itemdata()) == [{"Item": "x"}, {"Item": "y"}]
    assert str(htcondor.Submit({"a": 1}, b="2")) == "a = 1\nb = 2\nqueue\n"
    assert htcondor.Submit("queue 3").itemdata() is None
    for bad in ("not a command", {"queue": "1"}):
        with pytest.raises(ValueError, match=r"\w"):
            htcondor.Submit(bad)


@pytest.mark.parametrize(
    ("queue", "arguments", "labels"),
    [
        (None, {}, ["-0"]),
        (None, {"count": 2}, ["-0", "-1"]),
        ("2 in (a b)", {}, ["a-0", "a-1", "b-0", "b-1"]),
        ("3 Item in (a b)", {"count": 1}, ["a-0", "b-0"]),
        ("3", {"queue": "in (c)"}, ["c-0"]),
        ("3", {"itemdata": None}, ["-0"]),
        ("3", {"itemdata": ["a b", "c"]}, ["a b-0", "c-0"]),
        (None, {"itemdata": [{"item": "a,b"}], "count": 2}, ["a,b-0", "a,b-1"]),
    ],
)
def test_count_and_items_decide_the_jobs(htcondor, schedd, queue, arguments, labels):
    if arguments.get("itemdata"):
        arguments = arguments | {"itemdata": iter(arguments["itemdata"])}
    result = schedd.submit(held(htcondor, queue, **{"+Label": '"$(Item)-$(Step)"'}), **arguments)
    assert (result.first_proc(), result.num_procs()) == (0, len(labels))
    assert (result.clusterad()["ClusterId"], result.clusterad()["JobSubmitMethod"]) == (int(result), 2)
    assert column(schedd, result, "Label") == labels


def test_queries_filter_limit_and_count(htcondor, schedd):
    mine = f"ClusterId == {schedd.submit(held(htcondor), count=3).cluster()}"
    assert len(schedd.query(htcondor.classad.ExprTree(mine), limit=2)) == 2
    assert sorted(schedd.query(mine, ["ProcId"], callback=lambda ad: ad["ProcId"] or None)) == [1, 2]
    assert len(schedd.query(mine, opts=htcondor.QueryOpt.DefaultMyJobsOnly)) == 3
    (summary,) = schedd.query(mine, opts=htcondor.QueryOpt.SummaryOnly)
    assert (summary["Jobs"], summary["Held"], summary["Idle"]) == (3, 3, 0)
    with pytest.raises(htcondor.HTCondorException):
        schedd.query("1 +")


def test_actions_and_edits_are_counted(htcondor, schedd):
    result = schedd.submit(held(htcondor, requirements="false"), count=3)
    cluster, actions = result.cluster(), htcondor.JobAction

    def totals(*arguments):
        return {name: count for name, count in schedd.act(*arguments).items() if count}

    changed = {"TotalChangedAds": 1}
    assert totals(actions.Release, [f"{cluster}.0", f"{cluster}.9"]) == changed | {
        "TotalSuccess": 1,
        "TotalNotFound": 1,
    }
    assert totals(actions.Release, f"{cluster}.0") == {"TotalBadStatus": 1}
    assert totals(actions.Release, cluster) == changed | {"TotalSuccess": 2}
    assert totals(actions.Hold, cluster, ("enough", 7)) == changed | {"TotalSuccess": 3}
    assert totals(actions.Hold, f"{cluster}.1") == {"TotalAlreadyDone": 1}
    assert totals(actions.Remove, []) == totals(actions.Remove, "NoSuchThing") == {}
    assert column(schedd, result, "HoldReason")[0].startswith("enough")
    assert column(schedd, result, "HoldReasonSubCode")[0] == 7
    assert schedd.edit(f"ClusterId == {cluster} && ProcId > 0", "Label", '"x"') == 2
    assert schedd.edit([f"{cluster}.0"], "Label", htcondor.classad.ExprTree("1 + 1")) == 1
    assert column(schedd, result, "Label") == [htcondor.classad.ExprTree("1 + 1"), "x", "x"]
    with pytest.raises(htcondor.HTCondorException):
        schedd.edit("NoSuchThing", "Label", "1")
    with pytest.raises(ValueError, match="job_spec"):
        schedd.act(actions.Remove, ["everything"])


def test_jobs_are_followed_through_their_log_into_the_history(htcondor, schedd):
    submit = htcondor.Submit(executable="/bin/sh", arguments="\"-c 'exit $(Process)'\"", log="jobs.log")
    cluster = schedd.submit(submit, count=3).cluster()
    with htcondor.JobEventLog("jobs.log") as log:
        first = next(log.events(stop_after=0))
        resumed = pickle.loads(pickle.dumps(log))
    assert (first.type, first.cluster, first.proc) == (htcondor.JobEventType.SUBMIT, cluster, 0)
    assert abs(first.timestamp - time.time()) < TIMEOUT_S
    assert str(first).startswith(f"000 ({cluster:03}.000.000) ")
    assert next(resumed).proc == 1
    ends = (e for e in resumed.events(TIMEOUT_S) if e.type is htcondor.JobEventType.JOB_TERMINATED)
    assert {end.proc: end["returnvalue"] for end in islice(ends, 3)} == {0: 0, 1: 1, 2: 2}
    assert list(resumed.events(stop_after=0)) == []

    mine = f"ClusterId == {cluster}"
    eventually(lambda: len(schedd.history(mine, ["ProcId"])) == 3)
    latest, middle, _ = (ad["ProcId"] for ad in schedd.history(mine, ["ProcId"]))
    assert [ad["ExitCode"] for ad in schedd.history(mine, ["ExitCode"], match=1)] == [latest]
    assert [ad["ProcId"] for ad in schedd.history(mine, since=f"{cluster}.{middle}")] == [latest]
    with pytest.raises(htcondor.HTCondorException):
        htcondor.JobEventLog("missing.log")


def test_files_are_spooled_and_retrieved(htcondor, schedd):
    Path("in").write_text("hello")
    submit = htcondor.Submit(executable="/bin/cp", arguments="in copy", transfer_input_files="in")
    submit["should_transfer_files"] = "YES"
    result = schedd.submit(submit, spool=True)
    assert column(schedd, result, "HoldReasonCode") == [16]
    schedd.spool(result)
    eventually(lambda: column(schedd, result, "JobStatus") == [htcondor.JobStatus.COMPLETED])
    assert not Path("copy").exists()
    schedd.retrieve(result.cluster())
    assert Path("copy").read_text() == "hello"


def test_a_dag_becomes_a_description(htcondor, schedd, monkeypatch):
    monkeypatch.setenv(
        "_CONDOR_DAGMAN_USE_STRICT", "0"
    )  # HTCondor's DAGMan otherwise refuses to run in /tmp.
    Path("one.dag").write_text("JOB A {\nexecutable = /bin/true\n}\n")
    submit = htcondor.Submit.from_dag("one.dag", {"force": True, "MaxIdle": 7})
    assert (submit["universe"], Path("one.dag.condor.sub").exists()) == ("scheduler", True)
    assert "-maxidle 7" in submit["arguments"].lower()
    mine = f"ClusterId == {schedd.submit(submit).cluster()}"
    assert eventually(lambda: schedd.history(mine, ["ExitCode"]))[0]["ExitCode"] == 0
    with pytest.raises(htcondor.HTCondorException):
        htcondor.Submit.from_dag("missing.dag")


def test_the_collector_gives_slots_and_locates_the_schedd(htcondor, schedd):
    collector = htcondor.Collector()
    slots = collector.query(htcondor.AdType.Startd, "SlotID == 1", ["Name", "TotalCpus"])
    assert slots[0]["Name"].startswith("slot1")
    assert slots[0]["TotalCpus"] >= 1
    (location,) = eventually(lambda: collector.locateAll(htcondor.DaemonType.Schedd))
    assert collector.locate(htcondor.DaemonTypes.Schedd)["Name"] == location["Name"]
    assert collector.locate(htcondor.DaemonType.Schedd, "nobody@localhost") is None
    assert column(schedd, htcondor.Schedd(location).submit(held(htcondor)), "JobStatus") == [5]


def test_the_configuration_is_a_mapping(htcondor):
    htcondor.enable_debug()
    htcondor.disable_debug()
    assert htcondor.version().startswith("$CondorVersion: ")
    assert htcondor.platform().startswith("$CondorPlatform: ")
    assert isinstance(htcondor.param["MAX_JOBS_RUNNING"], int)
    htcondor.param["MY_FOLDER"] = "$(SPOOL)/mine"
    assert htcondor.param["my_folder"] == htcondor.param["SPOOL"] + "/mine"
    assert "MY_FOLDER" in list(htcondor.param)
    htcondor.reload_config()
    assert "MY_FOLDER" not in htcondor.param


def test_arguments_at_their_edges(htcondor, schedd):
    result = schedd.submit(held(htcondor))
    assert schedd.query(f"ClusterId == {result.cluster()}", limit=0) == []
    with pytest.raises(TypeError):
        schedd.query(projection="JobStatus")
    with pytest.raises(ValueError, match=r"."):
        schedd.submit(held(htcondor), count=-1)


@pytest.mark.parametrize(
    ("text", "flat"),
    [
        ("a + other", "1 + other"),
        ("b * 3", "6"),
        ("a == 2 && other", "False"),
        ("a == 1 && other", "other"),
        ("a ? other : 2", "other"),
        ("strcat(other, b)", "strcat(other,2)"),
    ],
)
def test_an_ad_flattens_what_it_decides(classad, text, flat):
    assert str(classad.ClassAd("[a = 1; b = a + 1]").flatten(classad.ExprTree(text))) == flat


def test_the_last_error_says_why_an_evaluation_failed(classad):
    assert classad.ExprTree('debug(1 < "1")').eval() is classad.Value.Error
    assert classad.lastError() == "strings can only be compared to strings"


def test_a_comment_may_stand_between_old_ads(classad):
    assert dict(classad.parseOne("a = 1\n\nb = 2\n\n/* the end */")) == {"a": 1, "b": 2}


def test_a_submitters_priority_is_set_and_read(htcondor):
    negotiator, user = htcondor.Negotiator(), "ada@example.org"
    negotiator.setFactor(user, 25.0)
    assert [ad["PriorityFactor"] for ad in negotiator.getPriorities() if ad["Name"] == user] == [25]
    assert list(negotiator.getResourceUsage(user)) == []
    negotiator.deleteUser(user)
    assert user not in [ad["Name"] for ad in negotiator.getPriorities()]


def test_a_machine_is_vacated_and_drained(htcondor, schedd):
    result = schedd.submit(htcondor.Submit(executable="/bin/sleep", arguments="600"))
    (slot,) = eventually(lambda: [name for name in column(schedd, result, "RemoteHost") if name])
    eventually(lambda: slot in [ad["Name"] for ad in schedd.get_claims()])
    (user,) = schedd.queryUserAds("NumRunning > 0")
    assert slot in [ad["Name"] for ad in htcondor.Negotiator().getResourceUsage(user["User"])]
    collector = htcondor.Collector()
    startd = htcondor.Startd(collector.locate(htcondor.DaemonType.Startd, slot))
    eventually(lambda: column(schedd, result, "NumJobStarts") == [1])
    startd.vacate(htcondor.VacateType.Fast)
    eventually(lambda: column(schedd, result, "NumJobStarts") == [2])
    request = startd.drainJobs(htcondor.DrainType.Fast)
    eventually(lambda: column(schedd, result, "JobStatus") == [htcondor.JobStatus.IDLE])
    startd.cancelDrainJobs(request)
    eventually(lambda: column(schedd, result, "JobStatus") == [htcondor.JobStatus.RUNNING])
    schedd.act(htcondor.JobAction.Remove, result.cluster())
    eventually(lambda: startd.history(f"ClusterId == {result.cluster()}"))


def test_a_daemon_is_pinged_and_reconfigured(htcondor):
    location = htcondor.Collector().locate(htcondor.DaemonType.Schedd)
    assert htcondor.ping(location, "WRITE")["AuthorizationSucceeded"] is True
    htcondor.send_command(location, htcondor.DaemonCommand.Reconfig)
    with pytest.raises(ValueError, match="daemon"):
        htcondor.send_command(
            htcondor.classad.ClassAd({**location, "MyType": "Job"}), htcondor.DaemonCommand.Reconfig
        )


@pytest.mark.filterwarnings("ignore:Executable file")
def test_a_job_whose_executable_is_missing_is_queued_and_held(htcondor, schedd):
    result = schedd.submit(htcondor.Submit(executable="missing.sh", should_transfer_files="YES"))
    eventually(lambda: column(schedd, result, "JobStatus") == [htcondor.JobStatus.HELD])
