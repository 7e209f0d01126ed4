from pathlib import Path

import pytest
from dagman_harness import dag_of, jobs

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.jobs.arguments import arguments_of, environment_of
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.submit_file import prepare
from roost.jobs.submit import Context, Description, expand

CONFIG = Config.from_text("")
PAIR = jobs("A B") + "PARENT A CHILD B\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job_of(prepared):
    context = Context(CONFIG, now=0, environment={"KEEP": "1", "DROP": "1", "CONDOR_CONFIG": "other"})
    return ClassAd.from_wire(expand(Description.parse(prepared.text), context, 7).cluster)


def test_the_description_of_a_dags_job():
    name = "it's $(a).dag"
    Path(name).write_text(
        PAIR + "SET_JOB_ATTR One = 1\nSET_JOB_ATTR Two = 1\nENV GET KEEP\nENV SET A=x y;B=2"
    )
    job = job_of(
        prepare([name], DagOptions(max_jobs=2, append=("+Two = 2",), insert_env=("|B=3;4",)), CONFIG)
    )
    assert arguments_of(job, 0) == ["-Dag", name, "-MaxJobs", "2", "-InsertEnv", "|B=3;4"]
    assert environment_of(job, 0) == {
        "A": "x y",
        "B": "3;4",
        "KEEP": "1",
        "_CONDOR_DAGMAN_LOG": "it's $(a).dag.dagman.out",
    }
    names = ("JobUniverse", "One", "Two", "JobBatchName", "DAG_NodesTotal", "OtherJobRemoveRequirements")
    assert [job[name] for name in names] == [7, 1, 2, f"{name}+7", 2, "DAGManJobId =?= 7"]


def test_an_option_that_ends_in_a_backslash_keeps_to_its_line():
    dag_of(PAIR)
    job = job_of(prepare(["main.dag"], DagOptions(batch_name="a\\"), CONFIG))
    assert (job["JobBatchName"], job["JobBatchId"]) == ("a\\", "7.0")


def test_the_whole_environment_does_not_choose_the_pool():
    dag_of(PAIR)
    job = job_of(prepare(["main.dag"], DagOptions(import_env=True), CONFIG))
    assert environment_of(job, 0).keys() == {"KEEP", "DROP", "_CONDOR_DAGMAN_LOG"}


def test_an_earlier_run_is_kept_unless_asked():
    dag_of(PAIR)
    prepare(["main.dag"], DagOptions(max_jobs=2, max_pre=1), CONFIG)
    with pytest.raises(UserError, match=r'"main\.dag\.condor\.sub" already exists'):
        prepare(["main.dag"], DagOptions(), CONFIG)
    assert (
        "-MaxJobs 2 -MaxPre 5"
        in prepare(["main.dag"], DagOptions(update_submit=True, max_pre=5), CONFIG).text
    )


@pytest.mark.parametrize(
    ("options", "number", "retired"),
    [({}, 2, ""), ({"dorescuefrom": 1}, 1, "2"), ({"force": True}, 0, "12"), ({"autorescue": 0}, 0, "")],
)
def test_which_rescue_file_counts(options, number, retired):
    dag_of(PAIR)
    for ending in ("001", "002"):
        Path(f"main.dag.rescue{ending}").write_text("DONE A")
    assert prepare(["main.dag"], DagOptions.of(options), CONFIG).rescue_number == number
    assert "".join(sorted(path.stem[-1] for path in Path().glob("*.old"))) == retired


def test_a_dags_configuration_is_checked():
    dag_of(PAIR + "CONFIG own.conf")
    Path("own.conf").write_text("DAGMAN_CONDOR_RM_EXE = 5")
    assert "DAGMAN_CONDOR_RM_EXE has no effect" in prepare(["main.dag"], DagOptions(), CONFIG).warnings[0]
    Path("own.conf").write_text("DAGMAN_MAX_JOBS_IDLE = lots")
    with pytest.raises(UserError, match=r"own\.conf:1"):
        prepare(["main.dag"], DagOptions(force=True), CONFIG)


def test_sub_dags_can_be_prepared_ahead():
    dag_of("SUBDAG EXTERNAL S inner.dag", inner="SUBDAG EXTERNAL T leaf.dag", leaf=PAIR)
    prepare(["main.dag"], DagOptions(do_recurse=True), CONFIG)
    assert sorted(path.name.split(".")[0] for path in Path().glob("*.condor.sub")) == [
        "inner",
        "leaf",
        "main",
    ]


def test_a_save_point_is_beside_the_dag_or_where_version_0_1_put_it():
    files = RunFiles(["in/w.dag"], DagOptions(load_save="s"))
    assert files.starting_point(CONFIG) == ("in/save_files/s", 0)
    Path("save_files").mkdir()
    Path("save_files/s").touch()
    assert files.starting_point(CONFIG) == ("save_files/s", 0)
