"""Looking after a shared pool from its centre. The tests share one pool, and each leaves it healthy."""

import json

import pytest
from shared_pools import shared_pool


@pytest.fixture(scope="module")
def lab():
    with shared_pool() as pool:
        pool.add_node("ash")
        yield pool


def on(lab, host):
    """The options that run a command as root on a node."""
    return {"env": {"CONDOR_CONFIG": str(lab.root / host / "condor_config")}}


def listed(runner, **options):
    return {n["host"]: n for n in json.loads(runner.out("roost", "node", "list", "--json", **options))}


def test_a_node_is_down_everywhere_until_it_is_forgotten(lab):
    elm = lab.add_node("elm", "NUM_CPUS = 8")
    lab.run("roost", "down", "--dir", elm)
    since = lab.wait_for(lambda: lab.out("condor_status", "-absent", "-af", "LastHeardFrom"))
    lab.run("condor_restart", "-collector")
    lab.wait_for(lambda: lab.machines() == {"ash"})
    for nodes in (listed(lab), listed(lab.guest), listed(lab, **on(lab, "ash"))):
        assert (nodes["elm"]["state"], nodes["elm"]["down_since"]) == ("down", int(since))
        assert (nodes["ash"]["state"], nodes["ash"]["down_since"]) == ("running", None)
    assert "slot1@elm" in lab.out("condor_status", "-absent")

    job = lab.alice.submit("true", "request_cpus = 8")
    assert "elm has been down since" in lab.alice.out("roost", "why", job)
    lab.alice.run("condor_rm", job)

    assert "Only an administrator" in lab.alice.refusal("roost", "node", "forget", "elm")
    by_node = lab.run("roost", "node", "forget", "elm", check=False, **on(lab, "ash"))
    assert "needs a user's login" in by_node.stderr
    assert "no node ash that is down" in lab.run("roost", "node", "forget", "ash", check=False).stderr
    lab.run("roost", "node", "forget", "elm")
    assert list(listed(lab)) == ["ash"]


def test_settings_for_all_nodes(lab):
    def reconfigure(text):
        (lab.dir / "all-nodes.conf").write_text(text)
        return lab.run("condor_reconfig", check=False)

    def advertised():
        return lab.out("condor_status", "ash", "-af", "Room", "TotalMemory")

    done = reconfigure("Room = 7\nSTARTD_ATTRS = Room\nMEMORY = 1\nUSER_JOB_WRAPPER = /bin/false\n")
    assert done.returncode == 0
    assert f"On ash: {lab.dir}/all-nodes.conf:4: USER_JOB_WRAPPER is left out" in done.stderr
    lab.wait_for(lambda: advertised() == "7 4096")
    assert lab.out("condor_config_val", "Room", **on(lab, "ash")) == "7"

    for mistake, found_by in (
        ("START = (", lab.dir),
        ("SLOT_TYPE_1 = cpus=99\nNUM_SLOTS_TYPE_1 = 1", "On ash:"),
    ):
        done = reconfigure(f"Room = 8\nSTARTD_ATTRS = Room\n{mistake}\n")
        assert done.returncode == 1
        assert done.stderr.startswith(f"ERROR: {found_by}")
    assert advertised() == "7 4096"

    assert reconfigure("").stderr == ""
    lab.wait_for(lambda: advertised() == "undefined 4096")


def test_a_node_is_drained_restarted_and_read_from_the_centre(lab):
    pid = listed(lab, **on(lab, "ash"))["ash"]["pid"]
    assert "Only an administrator" in lab.alice.refusal("condor_restart", "-name", "ash")
    assert "Only an administrator" in lab.guest.refusal("roost", "node", "log", "ash")
    lab.run("condor_drain", "ash")
    lab.wait_for(lambda: lab.out("condor_status", "-af", "State") == "Drained")
    lab.run("condor_restart", "-name", "ash")
    lab.wait_for(lambda: lab.out("condor_status", "-af", "State") == "Unclaimed")
    assert listed(lab, **on(lab, "ash"))["ash"]["pid"] != pid
    assert "restarting by order" in lab.out("roost", "node", "log", "ash")
    assert len(lab.out("roost", "node", "log", "ash", "--master", "-n", "1").splitlines()) == 1


def problems(runner, **options):
    """What `roost doctor` finds, as one text for each check that fails."""
    done = runner.run("roost", "doctor", "--json", check=False, **options)
    found = {each["check"]: str(each["problems"]) for each in json.loads(done.stdout) if each["problems"]}
    assert done.returncode == bool(found)
    return found


def sign(lab, name, *arguments):
    """Replace a certificate with what `openssl x509` makes, and have the broker restart with it."""
    (lab.dir / name).write_text(lab.out("openssl", "x509", *arguments, cwd=lab.dir / "broker") + "\n")
    lab.kill("broker")


def expire_broker(lab):
    lab.run(
        *["openssl", "req", "-new", "-key", "broker.key", "-subj", "/CN=old", "-out", "request"],
        cwd=lab.dir / "broker",
    )
    signer = ("-CA", "../authority.crt", "-CAkey", "authority.key", "-set_serial", 1)
    sign(
        lab,
        "broker/broker.crt",
        "-req",
        "-in",
        "request",
        "-days",
        -1,
        "-extfile",
        "broker.extensions",
        *signer,
    )


def test_doctor_and_certificates(lab):
    lab.wait_for(lambda: not problems(lab), "a healthy pool")
    assert not problems(lab.guest)
    assert not problems(lab, **on(lab, "ash"))

    expire_broker(lab)
    lab.wait_for(lambda: lab.run("roost", "status", check=False).returncode)
    for where in ({}, on(lab, "ash")):
        for command in ("status", "up"):
            done = lab.run("roost", command, check=False, **where)
            assert (done.returncode, "roost certificates renew" in done.stderr) == (1, True)
    assert "expired" in problems(lab, **on(lab, "ash"))["certificates"]
    assert "expired on" in lab.run("condor_reconfig", check=False).stderr
    assert "Copy" not in lab.out("roost", "certificates", "renew")
    lab.guest.run("condor_q")

    sign(lab, "authority.crt", "-in", "../authority.crt", "-days", 5, "-signkey", "authority.key")
    lab.wait_for(lambda: "expires on" in lab.run("roost", "status").stderr)
    assert "Copy" in lab.out("roost", "certificates", "renew")
    lab.guest.run("condor_q")  # The authority's old certificate still vouches for the broker.
    lab.wait_for(lambda: not problems(lab), "a healthy pool")


def test_the_audit_log(lab):
    job = lab.alice.submit("true", "hold = true")
    lab.alice.run("condor_qedit", job, "Note", '"a\\nb"')
    lab.bob.refusal("condor_rm", job)
    lab.run("condor_rm", job)
    lab.invite("user", "dora@laptop")
    lab.run("roost", "login", "revoke", "user", "dora@laptop", env={"SUDO_USER": "erin"})

    def entries(*flags):
        return list(map(json.loads, lab.out("roost", "audit", "--json", *flags).splitlines()))

    assert [(e["who"].partition("@")[0], e["action"], e["outcome"]) for e in entries("--job", job)] == [
        (lab.alice.name, "submit", "done"),
        (lab.alice.name, "edit", "done"),
        (lab.bob.name, "remove", "refused"),
        ("root", "remove", "done"),
    ]
    assert len(lab.out("roost", "audit", "--job", job).splitlines()) == 4
    assert [(e["action"], e["login"]) for e in entries("--user", "erin")] == [
        ("login_revoke", "user.dora@laptop")
    ]
    assert "Permission denied" in lab.alice.refusal("roost", "audit")


def test_a_job_runs_on_through_an_upgrade_and_a_move_of_the_centre(lab):
    job = lab.alice.submit("sleep 600", "job_lease_duration = 300")
    lab.wait_for(lambda: lab.query(job, "NumJobStarts") == "1")
    spooled = lab.guest.submit("echo kept", "", "-spool")
    lab.wait_for_status(spooled, 4)
    before = lab.pids()
    lab.run("roost", "upgrade")
    assert lab.out("condor_status", "-absent", "-af", "Machine") == ""
    assert [name for name, pid in lab.pids().items() if pid == before[name]] == ["master"]

    idle = lab.alice.submit("true", "request_cpus = 4\njob_lease_duration = 300")
    lab.run("roost", "backup", backup := lab.work / "pool.tar.gz")
    assert "another user" in lab.alice.refusal("roost", "backup", "mine")
    drill = lab.root / "drill"
    assert "are held here" in lab.out("roost", "restore", backup, "--dir", drill)
    try:
        lab.run("roost", "up", "--dir", drill)
        assert lab.out("condor_q", job, "-af", "JobStatus", **on(lab, "drill")) == "5"
        assert lab.out("condor_status", "-af", "Machine", **on(lab, "drill")) == ""
        assert lab.guest.out("condor_q", job, "-af", "JobStatus") == "2"
    finally:
        lab.run("roost", "down", "--dir", drill)
    lab.down()
    lab.dir.rename(lab.root / "lost")
    assert "wait up to 5 min" in lab.out("roost", "restore", backup, "--dir", lab.dir)
    lab.run("roost", "up")

    lab.wait_for(lambda: lab.run("condor_tail", job, check=False).returncode == 0, "the job's node")
    assert lab.query(job, "JobStatus", "NumJobStarts", "JobRunCount") == "2 1 1"
    assert "restored from a backup" in lab.out("roost", "why", idle)
    lab.guest.run("condor_transfer_data", spooled)
    assert lab.guest.read("out") == "kept\n"
    assert "login_add" in lab.out("roost", "audit")

    try:
        done = lab.run("roost", "up", "--dir", lab.root / "lost", check=False)
        assert (done.returncode, f"{lab.port}: another program has that port" in done.stderr) == (1, True)
        assert lab.out("roost", "status", "--json", "--dir", lab.root / "lost", check=False) == "[]"
    finally:
        lab.run("roost", "down", "--dir", lab.root / "lost")


def test_status_does_not_tell_a_remote_user_to_start_the_pool(lab):
    assert "holds a login to a pool on other machines" in lab.guest.refusal("roost", "status")
