"""--like: the rules of the sites that come with Roost, and of a site's own folder."""

import json
import os
import shutil
from pathlib import Path

import pytest
from container_runtimes import APPTAINER
from prerequisites import need

from roost.client import TemporaryPool
from roost.config.folders import site_names

TRUE = "executable = /bin/true\n"
HOUR = 3600


@pytest.fixture(scope="module")
def like(start_module_pool):
    """like(site) gives a pool that is shared by the tests, on a machine of two cores and 4 GB."""
    pools = {}

    def start(site):
        if site not in pools:
            pool = pools[site] = start_module_pool(up=False)
            pool.write(
                "own/pool.conf", "REAL_CPUS_LIMIT = 2\nREAL_MEMORY_LIMIT = 4096\nPOLLING_INTERVAL = 0.2"
            )
            shown = pool.run("roost", "up", "--dir", pool.dir, "--like", site, "--config", "own").stderr
            assert shown.startswith(f"This is a likeness of {site}")
            assert shown.count("\n") == 1
        return pools[site]

    return start


def ended(pool, cluster, *attributes):
    return pool.wait_for(lambda: pool.query(cluster, *attributes, tool="condor_history"), "the job's end")


LIMIT = "AllowedExecuteDuration"
JOBS = [
    ("ospool", "", f"JobDurationCategory {LIMIT} RequestMemory", f"Medium {20 * HOUR} 2048"),
    ("ospool", '+JobDurationCategory = "Long"', LIMIT, f"{40 * HOUR}"),
    ("ospool", "allowed_execute_duration = 60", LIMIT, "60"),
    (
        "ospool",
        'requirements = OSGVO_OS_STRING == "RHEL 8" && HAS_SINGULARITY',
        "LastRemoteHost",
        "slot1_1@rhel8",
    ),
    (
        "ospool",
        "request_gpus = 1\ngpus_minimum_capability = 8.0\ngpus_minimum_memory = 20000",
        "ExitCode",
        "0",
    ),
    ("chtc", "requirements = HasCHTCStaging && OpSysMajorVer == 10", LIMIT, f"{72 * HOUR}"),
    ("chtc", "request_gpus = 1\nrequirements = CUDADriverVersion >= 10.1", LIMIT, f"{24 * HOUR}"),
    ("chtc", 'request_gpus = 2\n+WantGPULab = true\n+GPUJobLength = "short"', LIMIT, f"{12 * HOUR}"),
    ("chtc", 'request_gpus = 1\n+GPUJobLength = "long"', LIMIT, f"{168 * HOUR}"),
    ("cern", "", "JobFlavour MaxRuntime RequestCpus RequestMemory", "espresso 1200 1 2048"),
    ("cern", '+JobFlavour = "workday"\nrequest_memory = 5GB', "MaxRuntime RequestCpus", f"{8 * HOUR} 3"),
    ("cern", "+MaxRuntime = 100", "MaxRuntime", "100"),
]


@pytest.mark.parametrize(("site", "lines", "attributes", "values"), JOBS)
def test_what_a_guide_teaches(like, site, lines, attributes, values):
    pool = like(site)
    cluster = pool.submit(f"{TRUE}{lines}\nqueue")
    assert ended(pool, cluster, "ExitCode", *attributes.split()) == f"0 {values}"


@pytest.mark.parametrize("site", site_names())
def test_a_file_that_is_not_transferred_is_not_there(like, site):
    pool = like(site)
    pool.write("in.txt", "text")
    cluster = pool.submit(
        "executable = /bin/cat\narguments = in.txt\nqueue\ntransfer_input_files = in.txt\nqueue"
    )
    assert [ended(pool, f"{cluster}.{proc}", "ExitCode") for proc in (0, 1)] == ["1", "0"]


@pytest.mark.parametrize(
    ("request_line", "command", "subcode"),
    [
        ("request_memory = 128MB", "head -c 400M /dev/zero | tail | sleep 100", "102"),
        ("request_disk = 1MB", "head -c 20M /dev/zero > big; sleep 100", "104"),
    ],
)
def test_a_job_is_held_for_using_more_than_it_asked_for(like, request_line, command, subcode):
    pool = like("ospool")
    pool.write("big.sh", f"#!/bin/sh\n{command}\n")
    cluster = pool.submit(f"executable = big.sh\n{request_line}\nqueue")
    pool.wait_for_status(cluster, 5)
    assert pool.query(cluster, "HoldReasonCode", "HoldReasonSubCode") == f"34 {subcode}"


@pytest.mark.parametrize(
    ("site", "url", "path"),
    [
        ("ospool", "osdf:///ospool/ada/a.txt", "osdf/ospool/ada/a.txt"),
        ("chtc", "osdf:///chtc/staging/ada/a.txt", "staging/ada/a.txt"),
        ("chtc", "file:///staging/bob/a.txt", "staging/bob/a.txt"),
    ],
)
def test_a_local_folder_stands_in_for_the_sites_storage(like, site, url, path):
    pool = like(site)
    pool.write(path, url)
    cluster = pool.submit(
        f"executable = /bin/cat\narguments = a.txt\ntransfer_input_files = {url}\noutput = a.out\nqueue"
    )
    assert (ended(pool, cluster, "ExitCode"), pool.read("a.out")) == ("0", url)


def test_cern_removes_a_job_that_outlasts_its_max_runtime(like):
    pool = like("cern")
    cluster = pool.submit("executable = /bin/sleep\narguments = 100\n+MaxRuntime = 1\nqueue")
    assert (
        ended(pool, cluster, "JobStatus", "RemoveReason") == "3 it ran for longer than its MaxRuntime of 1 s"
    )


def test_jobs_larger_than_the_machine_run_one_at_a_time(like):
    pool = like("chtc")
    pool.write("alone.sh", f"#!/bin/sh\nmkdir {pool.work}/lock && sleep 0.3 && rmdir {pool.work}/lock\n")
    pool.write("big.sub", "executable = alone.sh\nrequest_cpus = 16\nrequest_memory = 200GB\nqueue 3\n")
    done = pool.run("condor_submit", "-terse", "big.sub")
    assert "runs alone, on at most 2 cores and 4096 MB" in done.stderr
    cluster = done.stdout.partition(".")[0]
    assert [ended(pool, f"{cluster}.{proc}", "ExitCode") for proc in range(3)] == ["0"] * 3


@pytest.mark.parametrize(
    ("site", "line", "status", "words"),
    [
        ("ospool", '+JobDurationCategory = "Short"', 0, '"Medium" or "Long"'),
        ("ospool", '+DESIRED_Sites = "A"\n+UNDESIRED_Sites = "B"', 1, "DESIRED_Sites"),
        ("ospool", "request_memory = 1TB", 1, "memory"),
        ("ospool", "should_transfer_files = NO", 1, "should_transfer_files"),
        ("chtc", '+GPUJobLength = "brief"', 0, "counts as medium"),
        ("cern", '+JobFlavour = "lunch"', 0, "counts as espresso"),
    ],
)
def test_check_knows_the_rules(start_pool, site, line, status, words):
    desk = start_pool(up=False)
    desk.write("x.sub", f"{TRUE}{line}\nqueue\n")
    done = desk.run("roost", "check", "x.sub", "--like", site, check=False)
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout


def test_the_users_settings_win_over_a_sites_own_folder(start_pool):
    pool = start_pool("MEMORY = 777", up=False)
    pool.write("site/pool.conf", "Rack = 1\nSTARTD_ATTRS = Rack")
    pool.write("site/nodes/n1.conf", "Rack = 2\nMEMORY = 9999")
    pool.run("roost", "up", "--dir", pool.dir, "--like", "site", "--config", pool.folder)
    assert pool.out("condor_status", "-af", "Machine", "Rack", "Memory") == "n1 2 777"
    assert "already running" in pool.up(check=False).stderr
    pool.down()
    pool.run("roost", "up", "--dir", pool.dir)
    assert pool.out("condor_status", "-af", "Machine") == "n1"


def test_an_unknown_site_is_refused(start_pool):
    done = start_pool(up=False).run("roost", "check", "x.sub", "--like", "osg", check=False)
    assert done.returncode
    assert "cern, chtc, ospool" in done.stderr


@pytest.mark.roost(like="ospool", nodes={"mine": "HasR = true\nSTARTD_ATTRS = HasR"})
def test_the_fixture_with_nodes_of_its_own(roost_pool: TemporaryPool, start_pool):
    shown = start_pool(up=False).out("condor_status", "-json", env=roost_pool.environment())
    (slot,) = json.loads(shown)
    assert (slot["Machine"], slot["HasR"], slot["OSGVO_OS_STRING"]) == ("mine", True, "RHEL 9")


def test_the_container_example_runs_offline(start_pool):
    need(APPTAINER and shutil.which("busybox"), "Apptainer and busybox-static")
    desk = start_pool(up=False)
    desk.env["PATH"] += os.pathsep + os.path.dirname(APPTAINER)
    shutil.copytree(Path(__file__).parents[2] / "examples/container", desk.work, dirs_exist_ok=True)
    desk.run("./make-image")
    shown = desk.out("roost", "run", "count.sub", "--like", "ospool")
    assert "Fix:" not in shown
    heading, count = desk.read("count.out").splitlines()
    assert (heading.endswith("the example's BusyBox image:"), count.split()) == (True, ["3", "the"])
