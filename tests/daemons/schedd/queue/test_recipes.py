"""Factories with a recipe: their jobs are those of an ordinary submission, and are made in their turn."""

import random

import pytest
from schedd_harness import ADA, BOB, EPOCH, EVERYTHING, SHARED, ScheddHarness, job_id, queued

from roost.base.errors import UserError
from roost.client.jobs.submission import cluster_ads
from roost.config import Config
from roost.daemons.schedd import effects
from roost.jobs.submit import Context, Description, expand, expansion, recipe
from roost.protocol.messages import requests

COMMANDS = (
    "arguments = $(a) $(Process) $(Step) $(Row) $(Cluster) $(SUBMIT_TIME) $(YEAR)",
    "arguments = \"'$(b)' $INT(Process,%03d) $ENV(COLOUR) $ENV(SECRET_OF_THE_SCHEDD:none)\"",
    "output = $Fn(b).$(ItemIndex).out",
    "request_memory = $(a) * 100",
    "transfer_input_files = input$(a), input1",
    "initialdir = folder$(a)\ninput = $Ff(b)",
    "getenv = COL*",
    "getenv = $CHOICE(a, false, true, HOME, false)",
    "environment = A=$(a)",
    '+Label = "$(b)"\n+Sometimes = $CHOICE(a, 0, , 2, x + 1)',
    "hold = $(a) == 2",
    "hold = true",
    "priority = $(a)",
    "start_after = now + $(a) hours",
    'requirements = Disk > $(a) && Name != "$$(Name)"',
    "batch_queue = $CHOICE(a, long, long, short, )",
    '+SingularityImage = $CHOICE(a, undefined, "/i.sif", undefined, "/j.sif")',
    "include : more.sub",
)
STATEMENTS = (
    "queue a, b from rows",
    "queue 3 a, b from [1::2] rows",
    "queue from TABLE table.csv",
    "queue 2 a, b from cat rows |",
    "b = fixed\nqueue a in (3 1 2 1 3)",
    "a = 2\nb = same\nqueue 7",
)
SUBMITTERS_SETTINGS = ("", 'SUBMIT_ATTRS = Site\nSite = "$(DOLLAR)(north)"\nJOB_DEFAULT_REQUESTDISK = 77')
POOLS = (
    "QUEUES = short long\nDEFAULT_QUEUE = short",
    "QUEUES = short long\nJOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T = EVALSET Doubled 2 * ProcId",
)
SIMPLE = "executable = /bin/true\nlog = log\narguments = $(Process)\nmax_materialize = 2\n"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(expansion, "FACTORY_FIRST_JOBS", 2)
    monkeypatch.setattr(recipe, "ROWS_PER_PART", 4)
    monkeypatch.setattr("roost.daemons.schedd.settings.ScheddSettings.jobs_per_slice", 3)


def submit(harness, text, folder, settings="", user=ADA, **options):
    context = Context(
        Config.from_text(settings), now=EPOCH, folder=str(folder), owner="ada", **{"late": True} | options
    )
    cluster = harness.ask(requests.NewClusters(), user).first
    made = expand(Description.parse(text, "job.sub"), context, cluster)
    return harness.ask(requests.Submit([cluster_ads(cluster, made)]), user)


def factory(harness, user=ADA):
    (ads,) = harness.ask(requests.QueryJobs(EVERYTHING, factories=True), user).clusters
    return ads.shared | ads.procs[0]


def take_all(harness, restarts=lambda: False):
    """Remove each job as it enters, and return their ads as they were."""
    ads = []
    while jobs := queued(harness):
        ads.append(harness.job(jobs[0]))
        harness.act("remove", jobs[0])
        if restarts():
            harness.restart()
    return ads


@pytest.mark.parametrize("seed", range(40))
def test_the_jobs_are_those_of_an_ordinary_submission(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    rows = [f"{rng.randint(1, 3)},name {number}.txt" for number in range(rng.randint(3, 11))]
    (tmp_path / "rows").write_text("\r\n\n".join(rows))
    (tmp_path / "table.csv").write_text("\n".join(["a,b", *rows]))
    (tmp_path / "more.sub").write_text("+Included = $(a)")
    for number in (1, 2, 3):
        (tmp_path / f"folder{number}").mkdir()
        (tmp_path / f"input{number}").write_bytes(bytes(5000 * number))
    lines = ["executable = /bin/true", *rng.sample(COMMANDS, 6), rng.choice(STATEMENTS)]
    text = "\n".join(lines + [rng.choice(COMMANDS), rng.choice(STATEMENTS)] * rng.randint(0, 1))
    pool, settings, environment = (
        rng.choice(POOLS),
        rng.choice(SUBMITTERS_SETTINGS),
        {"COLOUR": "red", "HOME": "/h"},
    )

    ordinary, late = ScheddHarness(pool), ScheddHarness(pool)
    late.makes_jobs = False
    with monkeypatch.context() as submitter:
        submitter.setenv("COLOUR", "red")
        assert submit(ordinary, text, tmp_path, settings, environment=environment) == requests.Submitted()
        submit(
            late,
            f"max_materialize = {rng.randint(1, 4)}\n{text}",
            tmp_path,
            settings,
            environment=environment,
        )
    monkeypatch.setenv("SECRET_OF_THE_SCHEDD", "leaked")
    for name in ("rows", "table.csv", "more.sub"):
        (tmp_path / name).unlink()
    late.makes_jobs = True
    late.restart()

    ads = take_all(late, lambda: rng.random() < 0.2)
    for ad in ads:
        del ad["JobMaterializeLimit"]
    expected = [ordinary.job(job) for job in queued(ordinary)]
    for ad, wanted in zip(ads, expected, strict=True):
        assert ad.to_wire() == wanted.to_wire(), text
    assert (late.store.load().factories, late.store.recipe(job_id("1.0"))) == ({}, (b"", b""))


def test_a_recipe_holds_only_the_variables_and_settings_that_it_needs(tmp_path):
    config, environment = (
        Config.from_text("MY_PASSWORD = hidden"),
        {"A": "wanted", "B": "asked", "C": "hidden"},
    )
    context = Context(config, now=EPOCH, folder=str(tmp_path), environment=environment, late=True)
    made = expand(Description.parse(f"{SIMPLE}getenv = A\noutput = $ENV(B)\nqueue 9"), context, 1)
    assert (made.size, len(made.jobs)) == (9, 2)
    assert [word in made.recipe.shared for word in (b"wanted", b"asked", b"hidden")] == [True, True, False]


def test_a_bad_row_among_the_first_is_refused_at_once(tmp_path):
    with pytest.raises(UserError, match="n = x"):
        submit(ScheddHarness(), f"{SIMPLE}priority = $(n)\nqueue n in (1 x 3)", tmp_path)


def test_a_later_bad_row_pauses_the_factory_in_its_turn_until_it_is_released(tmp_path):
    harness = ScheddHarness(SHARED + "\nMAX_HISTORY_JOBS = 1")
    (tmp_path / "rows").write_text(".\n.\n.\n\n.\nmissing\n.\n")
    submit(harness, f"{SIMPLE}log = {tmp_path}/log\ninitialdir = $(dir)\nqueue dir from rows", tmp_path)
    assert len(take_all(harness)) == 4
    harness.submit()
    harness.act("remove", "2")
    harness.restart()

    reason = factory(harness)["JobMaterializePauseReason"]
    for part in ("Cannot make job 1.4: No such directory", "job.sub:6", "the row at rows:6: dir = missing"):
        assert part in reason
    assert [reason in text for text in harness.log if text.startswith("037")] == [True]
    assert reason in harness.ask(requests.Explain(job_id("1.4"))).problem
    assert "JobMaterializePauseReason" not in factory(harness, BOB)

    (tmp_path / "missing").mkdir()
    assert harness.act("release", "1").changed == [job_id("1")]
    assert [ad["ProcId"] for ad in take_all(harness)] == [4, 5]
    assert "Materialized 6 jobs from 6 items" in harness.log[-1]


def test_the_pools_rules_hold_for_jobs_that_are_made_later(tmp_path):
    harness = ScheddHarness("SUBMIT_REQUIREMENT_NAMES = Few\nSUBMIT_REQUIREMENT_Few = ProcId < 6")
    submit(harness, f"{SIMPLE}queue 9", tmp_path)
    assert len(take_all(harness)) == 6
    assert "Cannot make job 1.6" in factory(harness)["JobMaterializePauseReason"]
    harness.act("remove", "1")
    assert "Incomplete" in harness.log[-1]
    assert harness.store.load().clusters == {}


def test_a_damaged_recipe_pauses_its_factory():
    harness = ScheddHarness()
    shared = {"JobUniverse": 5, "JobStatus": 1, "JobMaterializeLimit": 1}
    damaged = requests.ClusterRecipe(5, b"\xc1", {-4: b""}, [])
    harness.ask(
        requests.Submit(
            [requests.ClusterAds(harness.ask(requests.NewClusters()).first, shared, [{}], damaged)]
        )
    )
    assert len(take_all(harness)) == 1
    assert "cannot be used" in factory(harness)["JobMaterializePauseReason"]


def test_a_hold_pauses_the_factory_and_edits_reach_the_jobs_to_come(tmp_path):
    harness, cluster = ScheddHarness(), requests.Selection([job_id("1")])
    submit(harness, f"{SIMPLE}priority = $(Process)\nqueue 8", tmp_path)
    harness.act("hold", "1")
    harness.ask(requests.Edit(cluster, {"JobMaterializeLimit": 3, "Args": "new"}, add_priority=10))
    harness.restart()
    assert (queued(harness), factory(harness)["JobMaterializePaused"]) == (["1.0", "1.1"], 1)
    harness.ask(requests.Act("release", requests.Selection(constraint="JobStatus == 5")))
    assert queued(harness) == ["1.0", "1.1", "1.2"]
    assert [(ad["Args"], ad["JobPrio"]) for ad in take_all(harness)] == [("new", 10 + n) for n in range(8)]


@pytest.mark.parametrize(
    ("constraint", "left"),
    [
        ('Owner == "ada"', 0),
        ("ClusterId == 1", 0),
        ('Args == "0"', 7),
        ('Args =!= "5"', 6),
        ("ProcId < 1", 7),
        ("false", 8),
    ],
)
def test_a_constraint_reaches_the_jobs_to_come_only_by_what_they_share(tmp_path, constraint, left):
    harness = ScheddHarness()
    submit(harness, f"{SIMPLE}queue 8", tmp_path)
    harness.ask(requests.Act("remove", requests.Selection(constraint=constraint)))
    assert len(take_all(harness)) == left


def test_unmade_jobs_do_not_count_against_the_limits_and_are_made_within_them(tmp_path):
    harness = ScheddHarness("MAX_JOBS_PER_OWNER = 4")
    assert submit(harness, f"{SIMPLE}max_materialize = 50\nqueue 20", tmp_path) == requests.Submitted()
    assert len(queued(harness)) == 4
    assert len(take_all(harness)) == 20


def test_a_job_waits_for_the_jobs_that_a_factory_has_yet_to_make(tmp_path):
    harness = ScheddHarness()
    harness.makes_jobs = False
    submit(harness, f"{SIMPLE}queue 8", tmp_path)
    take_all(harness)
    for target in ("1", "1.7"):
        harness.submit(DependsOn=f"afterany:{target}")
    assert (queued(harness), harness.demand()) == (["2.0", "3.0"], 0)
    harness.act("remove", "1")
    assert harness.demand() == 1


def test_spooled_jobs_enter_in_their_turn_with_their_inputs(tmp_path):
    harness = ScheddHarness()
    submit(harness, f"{SIMPLE}noop_job = true\nqueue 5", tmp_path, spool=True)
    for proc in reversed(range(5)):
        assert (queued(harness)[:2], harness.core.may_change(ADA, job_id(f"1.{proc}"))) == (
            ["1.0", "1.1"],
            True,
        )
        harness.step(effects.Spooled(job_id(f"1.{proc}"), {"SUBMIT_Iwd": "/w"}, BOB))
        harness.restart()
    assert [harness.job(job)["JobStatus"] for job in queued(harness)] == [4] * 5


def test_others_are_not_told_the_row_that_paused_a_factory(tmp_path):
    harness = ScheddHarness(f"{SHARED}\nEVENT_LOG = /events")
    harness.ask(requests.Subscribe(EVERYTHING), listener := f"{BOB}0")
    submit(harness, f"{SIMPLE}initialdir = $(dir)\nqueue dir in (. . . hunter2)", tmp_path)
    take_all(harness)
    told = [event for sent in harness.sent if sent.peer == listener for event in sent.message.events]
    assert ["hunter2" in repr(event) for event in told if event[0] == 37] == [False]
    assert sorted("hunter2" in text for text in harness.log if text.startswith("037")) == [False, True]


def test_no_edit_of_the_jobs_to_come_outgrows_the_store(tmp_path):
    harness, cluster = ScheddHarness(), requests.Selection([job_id("1")])
    submit(harness, f"{SIMPLE}queue 1000", tmp_path)
    for _ in range(3):
        harness.ask(requests.Edit(cluster, {}, add_priority=2**63 - 1))
    assert harness.job()["JobPrio"] == 2**31 - 1
    assert "would add over" in harness.ask(requests.Edit(cluster, {"Note": "x" * 2**20})).problem
