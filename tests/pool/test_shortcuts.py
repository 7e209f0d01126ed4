"""Real pools do the same work with every shortcut on and off, and users see the same.

tests/simulation/test_shortcuts.py tries many more kinds of job. This file adds real files and processes.
"""

import os
import re
from hashlib import sha256
from pathlib import Path
from random import Random

import observations
import pytest
import shortcuts

SITECUSTOMIZE = """
import os, sys

sys.path.append({support!r})
import shortcuts

is_pool = "up" in sys.orig_argv or "roost.daemons.master" in sys.orig_argv  # The daemons are its forks.
{patches}
with open({witness!r}, "a") as file:
    print(*sys.orig_argv, file=file)
"""
EVERYTHING_OFF = """
if is_pool:
    shortcuts.turn_off(shortcuts.EVERY)
elif os.path.basename(sys.orig_argv[1]).startswith("condor_"):
    shortcuts.turn_off(["deferred imports", "Unix socket", *shortcuts.IN_COMMANDS])
"""
STORE_TRUSTS_SIZES = """
def trusting_sizes(real, known={}):
    def put(self, source):
        blob = known.setdefault(os.fstat(source).st_size, real(self, source))
        self.claim(blob)
        return blob
    return put

if is_pool:
    shortcuts.replacing("roost.transfer.blob_store:TransferBlobs.put", trusting_sizes)(setattr)
"""
PROGRAM = """
    #!/bin/sh
    echo "arguments: $*; WHO=$WHO; cores: $OMP_NUM_THREADS"
    ls -A | grep -v '^_condor_'
    sha256sum data
    touch litter .hidden
    { cat data; echo "$1"; } >"$2"
    echo "$1" >&2
    exit "$3"
"""
EVERY_JOB = """
    executable = job.sh
    should_transfer_files = YES
    log = jobs.log
    output = out.$(Cluster).$(Process)
    error = err.$(Cluster).$(Process)
    request_disk = 10MB
    arguments = word$(Process) result.$(Cluster).$(Process) $(code:0)
    transfer_output_files = result.$(Cluster).$(Process)
    transfer_input_files = $(source)
"""
SIZES = {"small": 100, "medium": 30_000, "large": 300_000}
"""A file goes in the message, in a part of a pack, or in the content store."""
MEASURED = re.compile(r"\w*(Cpu|CpusUsage|ImageSize|ResidentSetSize|MemoryUsage)(_RAW)?")


@pytest.fixture(scope="module")
def plain(start_module_pool):
    """A pool that has done the work with no shortcut."""
    pool = start_module_pool(f"NUM_CPUS = 1\n{shortcuts.settings_without(shortcuts.EVERY)}", up=False)
    work_with_patches(pool, EVERYTHING_OFF)
    return pool


def test_users_see_the_same_with_every_shortcut_on_and_off(start_pool, plain):
    fast = start_pool("NUM_CPUS = 1")
    do_work(fast)
    assert observations.differences(observe(fast), observe(plain)) == {}
    assert claims_used(fast) < claims_used(plain)
    assert fast.read("out.2.0").startswith("arguments: edited result.2.0 0; WHO=editor;")
    assert fast.read("result.4.0") == fast.read("large/data") + "word0\n"
    assert fast.read("result.5.0") == fast.read("result.3.0") + "word0\n"


def test_a_broken_content_store_is_noticed(start_pool, plain):
    broken = start_pool("NUM_CPUS = 1", up=False)
    work_with_patches(broken, STORE_TRUSTS_SIZES)
    assert "file result.4.0" in observations.differences(observe(broken), observe(plain))


def work_with_patches(pool, patches):
    folder = pool.work.parent / "site"
    folder.mkdir()
    support, witness = Path(shortcuts.__file__).parent, folder / "witness"
    text = SITECUSTOMIZE.format(support=str(support), patches=patches, witness=str(witness))
    (folder / "sitecustomize.py").write_text(text)
    pool.env["PYTHONPATH"] = str(folder)
    pool.up()
    do_work(pool)
    for program in ("roost up", "condor_submit"):
        assert program in witness.read_text(), "sitecustomize failed, which Python lets pass"


def do_work(pool):
    dice = Random(1)
    pool.write("job.sh", PROGRAM)
    for name, size in SIZES.items():
        pool.write(f"{name}/data", dice.randbytes(size // 2).hex())

    def submit(text):
        pool.submit(EVERY_JOB + text)

    def finish(cluster):
        pool.run("condor_wait", "jobs.log", cluster)

    rows = [f"{dice.choice(list(SIZES))}/data {dice.choice('003')} {dice.choice('ab')}" for _ in range(12)]
    submit("environment = WHO=$(who)\nqueue source, code, who from (\n" + "\n".join(rows) + "\n)")
    submit("source = small/data\nhold = true\nqueue 2")
    pool.run("condor_qedit", "2.0", "Args", '"edited result.2.0 0"', "Environment", '"WHO=editor"')
    pool.run("condor_release", "2")

    submit("source = large/data\nqueue")
    finish(3)
    finish(1)
    rewrite_keeping_metadata(pool.work / "large/data")
    submit("source = large/data\nqueue")
    finish(4)

    pool.write("chained/data", pool.read("result.3.0"))
    submit("source = chained/data\nmax_retries = 1\ncode = 3\nqueue")
    submit("source = small/data\ntransfer_output_files = never-made\nqueue")
    pool.wait_for_status(6, 5)
    pool.run("condor_rm", "6")
    pool.run("condor_wait", "jobs.log")
    pool.wait_until_empty()


def rewrite_keeping_metadata(path):
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def observe(pool):
    def neutral(text):
        text = text.replace(str(pool.work.parent), "ROOT")
        text = re.sub(
            r"(?m)^(\t +(Cpus|Memory \(MB\)) +:) +([\d.]+ +)??(?=\d+ +\d+ *$)", r"\1 MEASURED ", text
        )
        return re.sub(r"/dir_\w+_", "/dir_N_", text)

    files = (path for path in pool.work.iterdir() if path.is_file() and path.name != "jobs.log")
    seen = {f"file {path.name}": digest(path.read_bytes()) for path in files}
    seen |= observations.events("log", neutral(pool.read("jobs.log")))
    for text in neutral(pool.out("condor_history", "-long")).split("\n\n"):
        ad = dict(line.split(" = ", 1) for line in text.splitlines())
        ad = {name: value for name, value in ad.items() if not MEASURED.fullmatch(name)}
        seen |= observations.attributes("history", f"{ad['ClusterId']}.{ad['ProcId']}", ad)
    failed = pool.out("condor_history", "-constraint", "ExitCode != 0", "-af", "ClusterId", "ProcId")
    return seen | {"failed": sorted(failed.splitlines())}


def claims_used(pool):
    return len(set(pool.out("condor_history", "-af", "LastPublicClaimId").split()))


def digest(data):
    return sha256(data).hexdigest()
