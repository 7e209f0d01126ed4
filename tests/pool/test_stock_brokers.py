"""Pools on brokers that Roost does not run: a cluster that loses a server, and brokers that drop messages."""

from collections import Counter

import psutil
from brokers import mosquitto, nats_cluster, pool_settings

from roost.jobs.events import ENDINGS, Code, LogReader

JOBS = 200
NODES = {"a.example.org": "", "b.example.org": ""}


def test_every_job_ends_once_when_a_server_of_a_cluster_is_killed(start_pool, tmp_path):
    with nats_cluster(tmp_path) as servers:
        pool = start_pool(pool_settings(tmp_path, servers), NODES)
        # The later half cannot end before the server is dead.
        pool.write(
            "job.sh",
            f"""
            #!/bin/sh
            echo "$1" >>{pool.work}/starts
            until [ "$1" -lt {JOBS // 2} -o -e {pool.work}/killed ]; do sleep 0.05; done
            echo "$1"
            """,
        )
        pool.submit(
            f"executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nlog = log\nqueue {JOBS}"
        )
        pool.wait_for(lambda: pool.read("log").count("\n005 ") >= JOBS // 4, "some jobs to end")
        schedd = psutil.Process(pool.pids()["schedd"])
        (used,) = pool.wait_for(lambda: [each.raddr.port for each in schedd.net_connections() if each.raddr])
        next(server for server in servers if server.port == used).process.kill()
        pool.write("killed", "")
        pool.run("condor_wait", "log", timeout=90)
        # A command on another machine passes over the dead server too.
        elsewhere = {"_CONDOR_DAEMON_LIST": "MASTER"}
        assert len(pool.out("condor_history", "-af", "ProcId", env=elsewhere).split()) == JOBS

    ended = [event for event in LogReader(str(pool.work / "log")).read() if event.code in ENDINGS]
    assert Counter((event.proc, event.code) for event in ended) == {
        (proc, Code.JOB_TERMINATED): 1 for proc in range(JOBS)
    }
    assert sorted(map(int, pool.read("starts").split())) == list(range(JOBS))
    assert [pool.read(f"out.{proc}") for proc in range(JOBS)] == [f"{proc}\n" for proc in range(JOBS)]


def test_a_broker_whose_rules_drop_a_logins_messages_is_named(start_pool, tmp_path):
    (tmp_path / "acl").write_text("pattern read roost/%u/#\npattern write roost/+/+/%u/+\n")
    with mosquitto(tmp_path, f"acl_file {tmp_path}/acl") as server:
        pool = start_pool(f"{pool_settings(tmp_path, [server])}SCHEDD_NAME = head", up=False)
        done = pool.up(check=False)
        problem = (
            f"The broker at {server.url} admits the login schedd.head, but does not deliver messages to it."
        )
        assert (done.returncode, problem in done.stderr) == (1, True), done.stderr
        assert "read roost/schedd%2Ehead/+/+/+ and write roost/+/+/schedd%2Ehead/+" in done.stderr
        pool.wait_for(lambda: problem in (pool.dir / "log/schedd.log").read_text(), "the schedd to log it")


def test_a_broker_that_takes_only_small_messages_is_named(start_pool, tmp_path):
    with mosquitto(tmp_path, "max_packet_size 100000") as server:
        done = start_pool(pool_settings(tmp_path, [server]), up=False).up(check=False)
    assert (done.returncode, "must allow messages of 262,400 bytes" in done.stderr) == (1, True), done.stderr
