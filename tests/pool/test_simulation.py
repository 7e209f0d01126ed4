"""The simulator against a live pool, and a live pool from a dump."""

import csv
import json

import pytest

UNIT_S = 0.6
WORKLOAD = f"""
executable = work.sh
arguments = $(Process) $(seconds)
seconds = $REAL(scaled, %.1f)
scaled = $(units) * {UNIT_S}
+SimulatedRuntime = $(seconds)
should_transfer_files = NO
request_memory = 128
request_cpus = $(cores)
priority = $(urgency)
queue units, cores, urgency from (
    2, 1, 0
    1, 2, 9
    5, 1, 5
    2, 1, 1
    1, 1, 3
    1, 2, -1
)
"""
DUMP = 'Machine = "far"\nCpus = 1\nTotalSlotCpus = 3\nMemory = 700\nPartitionableSlot = true\nSite = "Oslo"\n'


def test_start_order_and_makespan_agree_with_a_live_pool(start_pool):
    pool = start_pool("NUM_CPUS = 2")
    pool.write(
        "work.sh", '#!/bin/sh\nbegan=$(date +%s.%N)\nsleep $2\necho "1.$1 $began $(date +%s.%N)" >> times\n'
    )
    pool.submit(WORKLOAD)
    pool.wait_until_empty()
    runs = [
        (job, float(began), float(ended))
        for job, began, ended in map(str.split, pool.read("times").splitlines())
    ]
    live = [job for job, _, _ in sorted(runs, key=lambda run: run[1])]
    live_s = max(ended for _, _, ended in runs) - min(began for _, began, _ in runs)

    figures = pool.out("roost", "simulate", "--config", pool.folder, "job.sub", "--json", "--trace", "trace")
    starts = list(csv.DictReader(pool.read("trace").splitlines()))
    # Jobs that start at the same moment in the simulation may do so in either order.
    began = {start["job"]: float(start["began_s"]) for start in starts}
    assert sorted(live) == sorted(began)
    assert [began[job] for job in live] == sorted(began.values())
    assert len(set(began.values())) >= 5
    assert live_s == pytest.approx(json.loads(figures)["makespan_s"], rel=0.25)

    pool.write("history", pool.out("condor_history", "-long"))
    assert (
        json.loads(pool.out("roost", "simulate", "--config", pool.folder, "history", "--json"))["completed"]
        == 6
    )


def test_up_builds_nodes_from_a_dump_and_keeps_them(start_pool):
    pool = start_pool(up=False)
    up = ("roost", "up", "--dir", pool.dir)

    def slots():
        return pool.out("condor_status", "-af", "Name", "Cpus", "Memory", "Site")

    pool.run(*up, "--config", pool.folder, "--machines", pool.write("dump", DUMP))
    assert slots() == "slot1@far 3 700 Oslo"
    assert "already running" in pool.run(*up, "--machines", "dump", check=False).stderr
    pool.down()

    assert "describes no machine" in pool.run(*up, "--machines", pool.write("empty", ""), check=False).stderr
    pool.run(*up)
    assert slots() == "slot1@far 3 700 Oslo"
    pool.down()

    pool.up()
    assert slots().endswith(" 4 4096 undefined")
