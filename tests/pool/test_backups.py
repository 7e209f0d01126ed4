"""roost backup, roost restore, roost upgrade and roost doctor, on a personal pool."""

import io
import os
import pwd
import shutil
import stat
import tarfile

import pytest
from brokers import mosquitto, pool_settings
from pools import LivePool
from prerequisites import need_other_accounts

from roost.client.admin.backups import archive
from roost.config import load
from roost.config.settings.pool import BROKER_URL
from roost.transfer.folders import remove_tree

GATED = "#!/bin/sh\necho run >> $1/runs; until [ -e $1/go ]; do sleep 0.1; done\n"


@pytest.fixture(scope="module")
def old(start_module_pool):
    """A pool with a finished job 1, a running 2, a spooled 3 and a factory 4, and its backup."""
    pool = start_module_pool(nodes={"ash": ""})
    pool.submit("executable = /bin/true\nqueue")
    pool.wait_until_empty()
    pool.write("gated.sh", GATED)
    pool.submit(f"executable = gated.sh\narguments = {pool.work}\noutput = gated.out\nqueue")
    pool.submit("executable = /bin/echo\narguments = kept\noutput = out\nqueue", "-spool")
    pool.wait_for_status(3, 4)
    pool.submit("executable = /bin/true\nrequirements = false\nmax_idle = 1\nqueue 3")
    pool.wait_for(lambda: pool.read("runs"))
    pool.run("condor_userprio", "-setfactor", "ada@lab", "7")
    pool.run("roost", "backup", "pool.tar.gz")
    return pool


@pytest.fixture
def new(tmp_path):
    pool = LivePool(tmp_path)
    yield pool
    pool.close()


def test_an_upgrade_keeps_the_node_and_its_job(old):
    before = old.pids()
    old.run("roost", "upgrade")
    assert {name for name, pid in old.pids().items() if pid == before[name]} == {"master", "startd.ash"}
    old.wait_for(lambda: old.run("condor_tail", "2.0", check=False).returncode == 0)
    assert old.read("runs") == "run\n"
    old.wait_for(lambda: "PROBLEM" not in old.out("roost", "doctor", check=False))


def with_member(source, target, name):
    with tarfile.open(source) as whole, tarfile.open(target, "w:gz") as changed:
        changed.addfile(first := whole.next(), whole.extractfile(first))
        changed.addfile(tarfile.TarInfo(name), io.BytesIO())


def test_what_restore_refuses_leaves_nothing(old, new):
    backup = old.work / "pool.tar.gz"
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "holds a pool" in old.run("roost", "restore", backup, "--dir", old.dir, check=False).stderr
    (new.work / "cut").write_bytes(backup.read_bytes()[:-5])
    (new.work / "text").write_text("queue")
    with_member(backup, new.work / "outside", "../escaped")
    for name in ("cut", "text", "outside"):
        assert "not a whole backup" in new.run("roost", "restore", name, "--dir", new.dir, check=False).stderr
        assert not list(new.dir.glob("*"))
    assert not (new.dir.parent / "escaped").exists()


def test_jobs_are_held_while_the_old_pool_runs(old, new):
    new.run("roost", "restore", old.work / "pool.tar.gz", "--dir", new.dir)
    new.run("roost", "up")
    assert new.out("condor_q", "-af", "ClusterId", "JobStatus") == "2 5\n3 4\n4 5"
    new.run("condor_rm", "4.0")
    assert new.query(4, "ProcId", "JobStatus") in ("", "0 3")
    assert old.read("runs") == "run\n"
    assert int(float(new.submit("executable = /bin/true\nqueue"))) > 100_000


def test_a_copy_leaves_policy_and_logs_to_the_old_pool(start_pool, new):
    live = start_pool("PERIODIC_EXPR_INTERVAL = 0.2")
    is_later = "time() > QDate + 3600"
    for policy in (
        f"requirements = false\nperiodic_remove = {is_later}",
        "requirements = false\n+TimerRemove = QDate + 3600",
        f"hold = true\nperiodic_release = {is_later}",
    ):
        live.submit(f"executable = /bin/true\nlog = job.log\n{policy}\nqueue")
    live.run("roost", "backup", "b")
    log = live.read("job.log")
    new.run("roost", "restore", live.work / "b", "--dir", new.dir)
    new.run("roost", "up")
    new.submit(f"executable = /bin/true\nhold = true\nperiodic_remove = {is_later}\nqueue")
    new.run("roost", "clock", "advance", "2h")
    new.wait_for(lambda: not new.out("condor_q", "-constraint", "ClusterId > 3", "-af", "ClusterId"))
    held = new.out("condor_q", "-af", "ClusterId", "JobStatus", "LastHoldReasonCode")
    assert held.splitlines() == ["1 5 undefined", "2 5 undefined", "3 5 15"]
    assert live.read("job.log") == log
    new.run("condor_release", 1)
    assert new.wait_for(lambda: new.out("condor_history", "1", "-af", "JobStatus")) == "3"


def test_a_copy_does_not_log_the_end_of_a_job_that_was_being_removed(start_pool, new):
    live = start_pool()
    live.write("gated.sh", GATED.replace("echo run", "trap '' TERM; echo run"))
    live.submit(f"executable = gated.sh\narguments = {live.work}\nlog = job.log\nqueue")
    live.wait_for(lambda: live.read("runs"))
    live.run("condor_rm", 1)
    live.run("roost", "backup", "b")
    (live.work / "go").touch()
    live.run("condor_wait", "job.log")
    (live.work / "job.log").write_text("")
    new.run("roost", "restore", live.work / "b", "--dir", new.dir)
    new.run("roost", "up")
    assert new.wait_for(lambda: new.out("condor_history", "-af", "ClusterId", "JobStatus")) == "1 3"
    assert live.read("job.log") == ""


def test_a_copy_stays_off_the_broker_of_a_pool_that_runs_elsewhere(start_pool, tmp_path):
    with mosquitto(tmp_path, "") as server:
        live = start_pool(pool_settings(tmp_path, [server]), {"ash": ""})
        live.submit("executable = /bin/true\nrequirements = false\nqueue")
        live.run("roost", "backup", backup := tmp_path / "pool.tar.gz")
        with archive.reading(str(backup)) as (manifest, file):
            archive.extract(file, str(files := tmp_path / "files"))
        manifest.dir = "/on/another/machine"
        with archive.writing(str(backup), manifest) as file:
            for path in files.iterdir():
                archive.add(file, str(path), path.name)

        def restored_as(name):
            live.run("roost", "restore", backup, "--dir", tmp_path / name)
            return load(str(tmp_path / name / "condor_config"))[BROKER_URL]

        assert restored_as("drill") == ""
        live.down()
        assert restored_as("successor") == server.url


def test_files_of_an_account_that_is_gone_go_to_nobody_else(old, new):
    need_other_accounts()
    owners = {
        "gone": ("roost-no-such-user", 1000),
        "guest": ("roost-61001", 61001),
        "moved": ("nobody", 1000),
    }
    with tarfile.open(old.work / "pool.tar.gz") as whole, tarfile.open(new.work / "b", "w:gz") as changed:
        for member in whole:
            changed.addfile(member, whole.extractfile(member) if member.isfile() else None)
        for name, owner in owners.items():
            member = tarfile.TarInfo(name)
            member.uname, member.uid = member.gname, member.gid = owner
            changed.addfile(member)
    said = new.run("roost", "restore", "b", "--dir", new.dir).stderr
    assert [(new.dir / name).stat().st_uid for name in owners] == [0, 61001, pwd.getpwnam("nobody").pw_uid]
    assert (new.dir / "gone").stat().st_gid == 0
    assert (said.count("There is no account"), "no account roost-no-such-user here" in said) == (1, True)


def test_settings_from_elsewhere_are_in_the_backup(start_pool, tmp_path):
    (site := tmp_path / "our site.conf").write_text("MAX_JOBS_RUNNING = 7\n")
    pool = start_pool(f"include ifexist : {site}")
    assert pool.run("roost", "backup", "b").stderr == ""
    pool.down()
    site.unlink()
    done = pool.run("roost", "restore", "b", "--dir", copy := tmp_path / "copy", check=False)
    assert (done.returncode, list(copy.iterdir())) == (1, [])
    pool.run("sh", "-c", done.stderr.partition("copies first: ")[2])
    pool.run("roost", "restore", "b", "--dir", copy)
    assert load(str(copy / "condor_config")).text("MAX_JOBS_RUNNING") == "7"


def test_a_backup_replaces_only_a_plain_file(old, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(old.work / "pool.tar.gz")
    for path in (pipe, link, tmp_path):
        done = old.run("roost", "backup", path, check=False)
        assert (done.returncode, f"Cannot write a backup to {path}." in done.stderr) == (1, True)
    assert (pipe.is_fifo(), link.is_symlink()) == (True, True)


def test_a_spool_of_any_depth_does_not_stop_a_backup(old):
    folder = os.open(old.dir / "spool/jobs/3.0", os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deep", dir_fd=folder)
        os.dup2(below := os.open("deep", os.O_RDONLY, dir_fd=folder), folder)
        os.close(below)
    os.close(folder)
    try:
        assert "Job 3.0 has spooled files" in old.run("roost", "backup", "deep.tar.gz").stderr
    finally:
        remove_tree(str(old.dir / "spool/jobs/3.0/deep"))


@pytest.mark.parametrize("taken", ["running", "stopped"])
def test_a_pool_comes_back_elsewhere(old, new, taken):
    old.down()
    if taken == "stopped":
        old.run("roost", "backup", "pool.tar.gz")
    for folder in (old.dir, old.folder):
        folder.rename(f"{folder}.lost")
    try:
        (old.work / "go").touch()
        new.run("roost", "restore", old.work / "pool.tar.gz", "--dir", new.dir)
        assert "ash" in new.out("roost", "up")
        new.wait_for(lambda: new.out("condor_history", "-af", "ClusterId").split() == ["2", "1"])
        (old.work / "out").unlink(missing_ok=True)
        new.run("condor_transfer_data", 3)
        assert old.read("out") == "kept\n"
        assert "7.0" in new.out("condor_userprio", "-allusers", "-af", "PriorityFactor")
    finally:
        for folder in (old.dir, old.folder):
            shutil.move(f"{folder}.lost", folder)


def test_doctor_names_a_pool_or_a_node_that_is_down(start_pool):
    pool = start_pool(nodes={"ash": ""})
    pool.run("roost", "node", "stop", "ash")
    pool.wait_for(lambda: "ash has been down since" in pool.out("roost", "doctor", check=False))
    pool.down()
    done = pool.run("roost", "doctor", check=False)
    assert (done.returncode, "roost up" in done.stdout) == (1, True)
