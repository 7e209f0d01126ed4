"""Which jobs a description makes, and that each is as if it had been made alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from submitting import Desk, value_of

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.jobs.submit import MAX_JOBS, Description, expand


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("desk"))
    desk.write("rows", "1 , x  y\n2\tz\n3\n")
    desk.write("saved", "\ufeff1,\u00a0x  y\r\n\r\n2,z\r\n3\r\n,\r\n")
    desk.write("curly", "a\n\u201cb\u201d\n")
    desk.write("joined", "#1 x \\\n  y\n\x1fz\n")
    desk.write("sizes", "oak 1G\n\nelm 2XB\n")
    desk.write("queues.inc", "queue\n")
    for name in ("in/b.csv", "in/a.csv", "in/c.csv/file", "in/.hidden.csv", "take[1]"):
        desk.write(name)
    return desk


FORMS = {
    ("$(Process).$(Step)", "2 * 1"): ["0.0", "1.1"],
    ("$(Item)$(Step)", "2 in a, b"): ["a0", "a1", "b0", "b1"],
    ("$(x)$(Row)$(Process)", "X IN [1::2] (p q r s)"): ["q10", "s31"],
    ("$(x)", "x in [-1:] (\n p q\n # no\n r\n)"): ["r"],
    ("$(x)", "x in ()"): [],
    ("$(a)|$(b)", "a, b from rows"): ["1|x  y", "2|z", "3|"],
    ("$(a)|$(b)", "a b from saved"): ["1|x  y", "2|z", "3|"],
    ("$(a)|$(b)", "a b from (\n p,q\x1f r\n)"): ["p,q|r"],
    ("$(a)", "a from (\n $(Cluster) and $(Process)\n $(Process)\n)"): ["7 and 0", "1"],
    ("$(n)", "n from seq 2 |"): ["1", "2"],
    ("$(f)", "f matching in/*.csv in/a.*"): ["in/a.csv", "in/b.csv", "in/c.csv/"],
    ("$Fn(f)", "f matching [1:] files in/*"): ["b"],
    ("$(f)", "f matching dirs in/*"): ["in/c.csv/"],
    ("$(f)", "f matching in/[[:lower:]].csv/* in/[^ac].csv"): ["in/c.csv/file", "in/b.csv"],
    ("$(f)", "f matching take\\[[[:digit:]]\\]"): ["take[1]"],
    ("$(a)|$(b)", "a b from joined"): ["#1|x y", "|z"],
    ("$(Cluster).$(Process)", "1\ncluster = a\nprocess = b\nqueue"): ["7.0", "7.1"],
    ("$(Cluster)", "cluster in a"): ["a"],
    ("$(x)", "x in a\nx = b\nqueue 2"): ["a", "b", "b"],
}


@pytest.mark.parametrize(("form", "expected"), FORMS.items())
def test_forms(desk, form, expected):
    assert desk.values('+Seen = "{}"\nqueue {}'.format(*form), "Seen") == expected


REFUSED = {
    "queue many": "'many' is not a number",
    "queue -2": "negative",
    "queue x in [1:2 a": "not a slice",
    "queue x in [::0] a": "step of 0",
    "queue x in files (a b)": "goes with 'matching'",
    "queue x in (a": "closing brace",
    "queue x from absent": "can't open file absent",
    "queue x from false |": "ended with status 1",
    "queue x from curly": "curly:2",
    "request_memory = $(m)\nqueue x, m from sizes": "For the row at sizes:3: x = elm, m = 2XB",
    "priority = $(p)\nqueue p from (\n high\n)": "For the row at job.sub:4: p = high",
    "priority = $(p)\nqueue p in 1 low": "For ItemIndex=1: p = low",
    "include : queues.inc": "not allowed in include",
    f"queue {MAX_JOBS // 2} in a b c": "would exceed the limit",
    "queue 1e18": "would exceed the limit",
}


@pytest.mark.parametrize(("text", "phrase"), REFUSED.items())
def test_refused(desk, text, phrase):
    with pytest.raises(UserError, match=phrase):
        desk.expand(text)


def test_a_mistake_that_all_jobs_share_names_no_row(desk):
    with pytest.raises(UserError) as refusal:
        desk.expand("priority = high\narguments = $(a)\nqueue a from rows")
    assert "rows:" not in str(refusal.value)


def test_jobs_that_differ_by_too_much_text_are_refused(desk):
    with pytest.raises(UserError, match="differ from each other"):
        desk.expand(f"queue\ndescription = {'x' * 100_000}\nqueue 2000")


def test_a_job_holds_only_what_differs_from_its_cluster(desk):
    submission = desk.expand("arguments = $(Process)\noutput = same\nqueue 2\nrank = 1\nqueue")
    assert submission.jobs == [
        {"ProcId": 0},
        {"ProcId": 1, "Args": "1"},
        {"ProcId": 2, "Args": "2", "Rank": 1},
    ]


def test_a_job_does_not_inherit_what_its_own_commands_leave_out(desk):
    assert desk.values("hold = $(h)\nqueue h in true false", "HoldReasonCode") == [15, None]
    assert desk.values("arguments = a\nqueue\narguments =\nqueue", "Args") == ["a", None]


def test_a_full_path_starts_from_each_jobs_initialdir(desk):
    paths = desk.values("name = f\ninitialdir = $(d)\narguments = $Ff(name)\nqueue d in in in/c.csv", "Args")
    assert paths == [f"{desk.folder}/in/f", f"{desk.folder}/in/c.csv/f"]


def test_random_macros_are_drawn_for_each_job(desk):
    assert len(set(desk.values("arguments = $RANDOM_INTEGER(0, 999999999)\nqueue 20", "Args"))) > 1


def test_a_program_supplies_commands_and_rows(desk):
    description = Description.of({"executable": "job.sh", "arguments": "$(a) $(b)", "+N": 1, "b": "file"})
    rows = [{"a": "p"}, {"a": "q", "+N": 2}]
    for before in ("first", "second"):
        made = expand(description, desk.context(), 1, before={"b": before, "rank": 5}, items=rows, count=2)
        assert (made.cluster["Args"], made.cluster["Rank"]) == ("p file", 5)
        assert [job.get("N") for job in made.jobs] == [None, None, 2, 2]


def test_the_command_line_may_give_the_queue_statement_only_once(desk):
    assert desk.values("output = a", "Out", queue="x in b c", after={"output": "$(x)"}) == ["b", "c"]
    with pytest.raises(UserError, match="conflicts with queue statement"):
        desk.expand("queue", queue="2")


CHOICES = {
    "arguments": ["", "a b", '"a b"'],
    "universe": ["", "local"],
    "hold": ["", "true"],
    "priority": ["", "1", "2"],
    "+JobPrio": ["1", "1.0", "true"],
    "request_cpus": ["", "4"],
    "request_memory": ["", "1", "100", "2 * Cpus"],
    "request_disk": ["", "0", "5G", "undefined"],
    "+requestcpus": ["1", "2"],
    "request_gpus": ["", "0", "2"],
    "gpus_minimum_memory": ["", "1G"],
    "request_seats": ["", "1"],
    "requirements": ["", "Arch > 1", "Seats"],
    "output": ["", "o", "in/o"],
    "initialdir": ["", "in"],
    "log": ["", "l"],
    "transfer_input_files": ["", "rows", "http://x.test/a"],
    "should_transfer_files": ["", "yes"],
    "max_retries": ["", "3"],
    "on_exit_hold": ["", "A"],
    "cron_minute": ["", "5"],
    "job_lease_duration": ["", "5", "99"],
    "checkpoint_exit_code": ["", "85"],
}


@st.composite
def sweeps(draw):
    """Commands that all jobs share, and rows of others."""
    names = draw(st.lists(st.sampled_from(list(CHOICES)), min_size=2, max_size=10, unique=True))
    split = draw(st.integers(0, len(names) - 1))

    def commands(some):
        return st.fixed_dictionaries({name: st.sampled_from(CHOICES[name]) for name in some})

    return draw(commands(names[:split])), draw(st.lists(commands(names[split:]), min_size=2, max_size=4))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(sweeps())
def test_a_job_of_a_sweep_is_the_job_that_it_would_be_alone(desk, sweep):
    shared, rows = sweep
    description, context = Description.of({"executable": "job.sh", **shared}), desk.context()
    together = expand(description, context, 1, items=rows)
    for row, job in zip(rows, together.jobs, strict=True):
        alone = expand(description, context, 1, after=row, count=1)
        assert contents(together.cluster, job) == contents(alone.cluster, {"ProcId": job["ProcId"]})


def contents(cluster, job):
    ad = ClassAd.from_wire(job, ClassAd.from_wire(cluster))
    values = {name.lower(): value_of(ad, name) for name, _ in ad.items()}
    return {name: repr(value) for name, value in values.items() if value is not None}


PIECES = st.sampled_from([*"()[]:,=$\"'\\ \n1a-", "queue ", " in ", " matching ", "$(a)", "+A=", *CHOICES])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=12).map("".join))
def test_any_text_gives_numbered_jobs_or_a_refusal(desk, text):
    try:
        submission = desk.expand(text, max_jobs=100)
    except UserError:
        return
    assert [job["ProcId"] for job in submission.jobs] == list(range(len(submission.jobs)))
