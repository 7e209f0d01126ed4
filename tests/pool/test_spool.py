"""condor_submit -spool and condor_transfer_data."""

import hashlib
import shutil

import pytest
from trees import plant, tree

from roost.client.pool import Pool, Refused
from roost.config import load
from roost.jobs.spooling import MAX_SPOOLED_BYTES
from roost.protocol.messages import blobs
from roost.protocol.messages.common import Blob, Bundle, Done, JobId

LARGE = "0123456789" * 250_000
SUBMIT = """
    executable = in/job.sh
    arguments = $(Process)
    input = in/stdin
    transfer_input_files = in/large, in/loose/
    output = logs/$(Process).out
    error = $(Process).err
    transfer_output_remaps = "copy = copies/$(Process)"
    log = job.log
    +Ready = false
    requirements = MY.Ready
    queue 2
"""


def test_a_spooled_job_needs_nothing_of_its_submitter_until_it_is_fetched(pool):
    plant(pool.work, {"in/stdin": "1\n", "in/large": LARGE, "in/loose/a,b": "2\n", "logs": None})
    pool.write("in/job.sh", "#!/bin/sh\ncat - a,b; echo $1 >&2; cp large copy\n")
    cluster = pool.submit(SUBMIT, "-spool")
    shutil.rmtree(pool.work / "in")
    pool.kill("schedd")
    pool.run("condor_qedit", cluster, "Ready", "true")
    pool.wait_for_status(cluster, 4)
    assert not pool.read("logs/0.out")

    assert pool.out("condor_transfer_data", f"{cluster}.0") == "Fetching data files..."
    assert not pool.read("copies/1")
    pool.run("condor_transfer_data", "-all")
    found = tree(pool.work)
    log, _ = found.pop("job.log"), found.pop("job.sub")
    assert found == {
        **dict.fromkeys(("logs/0.out", "logs/1.out"), "1\n2\n"),
        **dict.fromkeys(("copies/0", "copies/1"), LARGE),
        "0.err": "0\n",
        "1.err": "1\n",
    }
    assert (log.count("Job submitted"), log.count("Job terminated.")) == (2, 2)

    pool.run("condor_rm", cluster, check=False)
    pool.wait_for(lambda: not list(pool.dir.glob("spool/jobs/*")), "the spool to be deleted")


def test_a_log_that_the_schedd_never_saw_gets_every_event(pool):
    cluster = pool.submit("executable = /bin/true\nlog = job.log\nqueue", "-spool")
    (pool.work / "job.log").unlink()
    pool.wait_for_status(cluster, 4)
    pool.wait_for(
        lambda: pool.run("condor_transfer_data", cluster) and "005 (" in pool.read("job.log"), "the log"
    )
    assert pool.read("job.log").startswith("000 (")
    assert pool.read("job.log").count("001 (") == 1


def test_a_submission_whose_inputs_cannot_be_spooled_leaves_no_job(pool):
    pool.write(
        "job.sub", "executable = /bin/true\ntransfer_input_files = absent\nskip_filechecks = true\nqueue"
    )
    done = pool.run("condor_submit", "-spool", "job.sub", check=False)
    assert done.returncode == 1
    assert "absent: (errno 2)" in done.stderr
    pool.wait_until_empty()


def test_knowing_a_hash_gives_no_way_to_the_content(pool):
    held = "executable = /bin/true\nhold = true\n+HoldReasonCode = 16\nqueue"
    job, blob = JobId(pool.submit(held), 0), Blob(hashlib.sha256(b"secret").hexdigest(), 6)
    config = load(str(pool.dir / "condor_config"))
    with Pool(config) as sender, Pool(config) as other:
        sender.call("schedd", blobs.PutChunk(job, 0, b"secret", blob), Done)
        for request in (blobs.GetChunk(blob, 0), blobs.SpoolInputs(job, Bundle(b"", [blob]))):
            with pytest.raises(Refused, match="interrupted"):
                other.call("schedd", request, Done)
        with pytest.raises(Refused, match="checksum"):
            other.call("schedd", blobs.PutChunk(job, 0, b"forged", blob), Done)


def test_an_input_past_the_limit_is_refused_unread(pool):
    with open(pool.work / "vast", "wb") as sparse:
        sparse.truncate(MAX_SPOOLED_BYTES + 1)
    pool.write("job.sub", "executable = /bin/true\ntransfer_input_files = vast\nqueue")
    done = pool.run("condor_submit", "-spool", "job.sub", check=False)
    assert done.returncode == 1
    assert "vast takes the job's files past their limit of 102400 MB" in done.stderr
    pool.wait_until_empty()


def test_the_schedd_holds_a_caller_to_the_limit_too(pool):
    job = JobId(pool.submit("executable = /bin/true\nhold = true\n+HoldReasonCode = 16\nqueue"), 0)
    with Pool(load(str(pool.dir / "condor_config"))) as sender:
        for request in (
            blobs.PutChunk(job, MAX_SPOOLED_BYTES, b"x"),
            blobs.SpoolInputs(job, Bundle(size=MAX_SPOOLED_BYTES + 1)),
        ):
            with pytest.raises(Refused, match="at most 100 GiB"):
                sender.call("schedd", request, Done)


def test_links_go_through_the_spool_both_ways(pool):
    links = {"lib/f": "1", "lib64": "-> lib", "dangling": "-> later"}
    plant(pool.work / "linked", links)
    pool.write("copy.sh", "#!/bin/sh\ncp -a linked back\n")
    text = "executable = copy.sh\ntransfer_input_files = linked\ntransfer_output_files = back\nqueue"
    pool.wait_for_status(cluster := pool.submit(text, "-spool"), 4)
    pool.run("condor_transfer_data", cluster)
    assert tree(pool.work / "back") == links


def test_an_input_that_changes_in_the_spool_under_its_old_time_comes_back(pool):
    plant(pool.work, {"edited": "1", "same": "1"})
    pool.write("edit.sh", "#!/bin/sh\nprintf 2 >edited; touch -r same edited\n")
    text = "universe = local\nexecutable = edit.sh\ntransfer_input_files = edited, same\nqueue"
    pool.wait_for_status(cluster := pool.submit(text, "-spool"), 4)
    plant(pool.work, {"same": "newer"})
    pool.run("condor_transfer_data", cluster)
    assert (pool.read("edited"), pool.read("same")) == ("2", "newer")
