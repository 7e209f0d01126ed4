"""What goes wrong for one job or one caller hurts only that one, with a reason."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from msgspec import msgpack

from roost.config.pool_paths import socket_address
from roost.daemons.schedd.storage.store import FORMAT_VERSION
from roost.protocol.messages.requests import QueryJobs, Selection
from roost.protocol.transport.framing import MAX_MESSAGE_BYTES, frame
from roost.protocol.transport.handshake import hello

HELLO = "executable = /bin/echo\narguments = hello\noutput = hello.out\nlog = hello.log\nqueue"
# Each level reads the next twice, so an evaluation would take 2**40 steps.
COSTLY = "\n".join(f"+L{n} = L{n + 1} + L{n + 1}" for n in range(40)) + "\n+L40 = 1"


@pytest.fixture(scope="module")
def pool(start_module_pool):
    return start_module_pool()


@pytest.fixture(autouse=True)
def others_are_unharmed(pool):
    before = pool.pids()
    yield
    (pool.work / "hello.log").unlink(missing_ok=True)
    pool.submit(HELLO)
    pool.run("condor_wait", "hello.log")
    assert (pool.read("hello.out"), pool.pids()) == ("hello\n", before)
    pool.run("condor_rm", "-all", check=False)


@contextmanager
def schedd_socket(pool):
    with socket.socket(socket.AF_UNIX) as connection:
        with socket_address(str(pool.dir / "run" / "schedd.sock")) as address:
            connection.connect(address)
        connection.settimeout(20)
        yield connection


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\0\0\0\3abc", "cannot read"),
        (b"\0\0\0\x0c" + msgpack.encode(["NodeState", []]), "NodeState"),
        ((MAX_MESSAGE_BYTES + 1).to_bytes(4), "limit"),
        ((50_000).to_bytes(4) + b"\x91" * 50_000, "cannot read"),
    ],
    ids=["not msgpack", "another role's", "oversized", "deeply nested"],
)
def test_a_bad_message_is_refused(pool, data, cause):
    with schedd_socket(pool) as connection:
        connection.sendall(data)
        kind, problem, _ = msgpack.decode(connection.recv(65536)[4:])
    assert kind == "Refusal"
    assert cause in problem


def test_callers_that_stall_hold_nothing_up(pool):
    pool.submit("executable = /bin/true\nhold = true\narguments = $(Process)\nqueue 5000")
    with schedd_socket(pool) as half_spoken, schedd_socket(pool) as deaf:
        half_spoken.sendall(b"\0\0\1")
        deaf.sendall(frame(hello(query := QueryJobs(Selection()))) + frame(query) * 200)
        assert "5000 held" in pool.out("condor_q", "-totals")


def test_a_log_that_cannot_be_written_holds_its_job(pool):
    job = pool.submit("executable = /bin/true\nrequirements = false\nlog = /dev/full\nqueue")
    pool.wait_for_status(job, 5)
    assert "/dev/full" in pool.query(job, "HoldReason")


def test_a_log_that_is_a_fifo_holds_its_job(pool):
    os.mkfifo(pool.work / "fifo.log")
    job = pool.submit("executable = /bin/true\nrequirements = false\nlog = fifo.log\nqueue")
    pool.wait_for_status(job, 5)
    assert "fifo.log" in pool.query(job, "HoldReason")


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_an_output_folder_that_is_no_folder_holds_its_job(pool, transfer):
    (pool.work / transfer).mkdir()
    job = pool.submit(
        f"executable = /bin/true\noutput = {transfer}/out\nshould_transfer_files = {transfer}\nqueue",
        "hold=true",
    )
    shutil.rmtree(pool.work / transfer)
    pool.write(transfer, "")
    pool.run("condor_release", job)
    pool.wait_for_status(job, 5)
    assert f"{transfer}/out" in pool.query(job, "HoldReason")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("requirements = L0 > TARGET.Memory + ProcId", 1),
        ("rank = L0 + ProcId\nrequirements = false", 1),
        (f'requirements = regexp("^(a+)+$", strcat("{"a" * 40}", ProcId, TARGET.Name))', 1),
        ("periodic_hold = L0 > time()\nrequirements = false", 5),
        ("+JobPrio = L0 + ProcId\nrequirements = false", 5),
    ],
    ids=["requirements", "rank", "pattern", "policy", "priority"],
)
def test_costly_expressions_stall_no_daemon(pool, command, status):
    job = pool.submit(f"executable = /bin/true\n{COSTLY}\n{command}\nqueue 300")
    pool.wait_for_status(f"{job}.299", status)


def test_a_store_of_a_later_format_is_refused_untouched(start_pool):
    later = start_pool()
    later.down()
    store = later.dir / "spool" / "schedd" / "queue.sqlite"
    with closing(sqlite3.connect(store)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = store.read_bytes()
    refused = later.up(check=False)
    assert (refused.returncode, store.read_bytes()) == (1, before)
    assert "Upgrade Roost" in refused.stderr


def test_a_full_disk_refuses_new_jobs_and_keeps_the_old(small_disk, start_pool):
    cramped = start_pool(f"SPOOL = {small_disk}/spool\nRESERVED_SPOOL_MB = 2")
    job = cramped.submit("hold = true\n" + HELLO)
    filler = Path(small_disk, "filler")
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(bytes(65536)):
            pass
    refused = cramped.run("condor_submit", "job.sub", check=False)
    assert refused.returncode == 1
    assert "MB free" in refused.stderr
    filler.unlink()
    cramped.run("condor_release", job)
    cramped.run("condor_wait", "hello.log")
    assert cramped.read("hello.out") == "hello\n"
