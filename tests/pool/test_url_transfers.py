"""Transfer plug-ins and mapped folders, through the commands."""

import errno
import shutil
import signal

import pytest
from pools import is_alive
from shared_pools import shared_pool
from trees import plant, tree

JOB = """
    executable = /bin/sh
    transfer_executable = false
    should_transfer_files = YES
    output = job.out
"""
SHELF = r"""
    #!/bin/sh
    if [ "$1" = -classad ]; then
        printf '%s\n' 'MultipleFileSupport = true' 'SupportedMethods = "shelf"'
        printf '%s\n' 'StartdAttrs = "Shelves"' 'Shelves = 3'
        exit
    fi
    test -r "$_CONDOR_JOB_AD" || exit 9
    sed -E 's/.*LocalFileName = "([^"]*)".*Url = "shelf:..([^"]*)".*/\1 \2/' "$2" |
    while read -r file remote; do
        if [ "$5" = -upload ]; then cp "$file" "$remote"; else cp "$remote" "$file"; fi
        size=$(wc -c <"$file")
        echo "[ TransferSuccess = true; TransferProtocol = \"shelf\"; TransferTotalBytes = $size ]"
    done >"$4"
"""
SINGLE = """
    #!/bin/sh
    if [ "$1" = -classad ]; then echo 'SupportedMethods = "single"'; exit; fi
    cp "${1#single://}" "${2#single://}"
"""


def submit(pool, script, *lines, options=()):
    return pool.submit("\n".join([JOB, f"arguments = \"-c '{script}'\"", *lines, "queue"]), *options)


def hold_of(pool, job):
    pool.wait_for_status(job, 5)
    code, subcode, reason = pool.query(job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason").split(" ", 2)
    return int(code), int(subcode), reason


@pytest.fixture(scope="module")
def shared(start_module_pool, tmp_path_factory):
    folder = plant(tmp_path_factory.mktemp("origin"), {"in/a": "1", "in/d/b": "2", "in/d/e/c": "3", "x": "4"})
    (folder / "in/out").symlink_to(folder / "x")
    pool = start_module_pool(
        f"FILETRANSFER_PLUGINS =\nMAX_FILE_TRANSFER_PLUGIN_LIFETIME = 3\n"
        f"FILETRANSFER_URL_MAP = osdf:///ospool/ = {folder}/in"
    )
    pool.origin = folder / "in"
    return pool


def test_a_pools_plugins_are_advertised_after_a_reconfig_and_move_files_both_ways(start_pool):
    pool = start_pool("FILETRANSFER_PLUGINS =")
    shelf = plant(pool.work / "shelf", {"a": "1", "b": "22", "c": "3"})
    job = submit(
        pool,
        "cat a b c > all; cp c one; echo done",
        f"transfer_input_files = shelf://{shelf}/a, shelf://{shelf}/b, single://{shelf}/c",
        f'transfer_output_remaps = "all = shelf://{shelf}/all; one = single://{shelf}/one"',
    )
    pool.wait_for(lambda: "FILETRANSFER_URL_MAP" in pool.out("roost", "why", job, check=False), "advice")
    plugins = [pool.write("shelf.sh", SHELF), pool.write("single.sh", SINGLE), "/bin/false", "/missing"]
    pool.configure(f"FILETRANSFER_PLUGINS = {', '.join(map(str, plugins))}")
    pool.run("condor_reconfig")
    pool.wait_until_empty()
    assert tree(shelf) == {"a": "1", "b": "22", "c": "3", "all": "1223", "one": "3"}
    assert {path.name for path in pool.work.iterdir()} == {
        "job.sub",
        "job.out",
        "shelf",
        "shelf.sh",
        "single.sh",
    }
    counters = "TransferInputStats.SHELFFilesCountLastRun", "TransferOutputStats.SHELFSizeBytesTotal"
    assert pool.query(job, *counters, tool="condor_history") == "2 4"
    assert set(pool.out("condor_status", "-af", "Shelves").split()) == {"3"}


def test_a_jobs_own_plugin_is_spooled_with_it(shared):
    plugin = shared.write("tools/shelf.sh", SHELF)
    lines = "transfer_plugins = shelf = tools/shelf.sh", f"transfer_input_files = shelf://{shared.origin}/a"
    job = submit(shared, "cat a", *lines, "requirements = MY.Ready", options=["-spool"])
    plugin.unlink()
    shared.run("condor_qedit", job, "Ready", "true")
    shared.wait_for_status(job, 4)
    shared.run("condor_transfer_data", job)
    assert shared.read("job.out") == "1"


FAILED = """echo '[ TransferSuccess = false; TransferError = "no bad://h/f?s3cret here" ]' >$4"""
FAULTS = {
    "says why": (f"#!/bin/sh\n{FAILED}; exit 3", 3 << 8, "no bad://h/f here"),
    "fails but exits with 0": (f"#!/bin/sh\n{FAILED}", 0, "no bad://h/f here"),
    "crashes": ("#!/bin/sh\necho oops >&2; kill -9 $$", signal.SIGKILL, "printed: oops"),
    "writes nonsense": ("#!/bin/sh\necho '[[' >$4", -1004, "0 of 1 files"),
    "leaves a FIFO": ("#!/bin/sh\nrm $4; mkfifo $4", -1004, "0 of 1 files"),
    "cannot start": ("#!/missing\n", -1003, "invalid interpreter"),
}


@pytest.mark.parametrize(("script", "subcode", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_plugin_that_fails_holds_its_job_with_the_cause(shared, script, subcode, cause):
    shared.write("bad.sh", script)
    job = submit(shared, "true", "transfer_plugins = bad=bad.sh", "transfer_input_files = bad://h/f?s3cret")
    *codes, reason = hold_of(shared, job)
    assert codes == [13, subcode]
    assert cause in reason
    assert "s3cret" not in reason
    assert shared.query(job, "NumShadowStarts") == ("3" if subcode < 0 else "1")


def hanging(pool, name, line):
    """Submit a job whose plug-in hangs, and give its id and the pid of a process that it detached."""
    pool.write(name, f"#!/bin/sh\nsetsid sleep 600 & echo $! >{pool.work}/{name}.pid; wait")
    job = submit(pool, "touch made", f"transfer_plugins = slow={name}", line)
    return job, int(pool.wait_for(lambda: pool.read(f"{name}.pid")))


def test_a_plugin_that_hangs_is_killed_whole_at_its_time_limit(shared):
    job, pid = hanging(shared, "slow.sh", "output_destination = slow://h/d")
    assert hold_of(shared, job)[:2] == (12, errno.ETIME)
    assert not is_alive(pid)


def test_a_download_is_kept_within_the_jobs_disk(start_pool):
    pool = start_pool("DISK_OVERRUN_MB = 4\nPOLLING_INTERVAL = 1")
    pool.write("big.sh", "#!/bin/sh\nhead -c 9000000 /dev/zero > big; exec sleep 600")
    lines = "transfer_plugins = big=big.sh", "transfer_input_files = big://h/f", "request_disk = 1M"
    assert hold_of(pool, submit(pool, "true", *lines))[:2] == (34, 104)


def test_a_value_that_is_repeated_for_each_url_cannot_fill_the_nodes_memory(shared):
    urls = ", ".join(f"file:///{number}" for number in range(2000))
    job = submit(shared, "true", f"transfer_input_files = {urls}", f'+PluginData = "{"x" * 100_000}"')
    assert hold_of(shared, job)[:2] == (13, errno.E2BIG)


def test_removing_a_job_ends_its_plugin(pool):
    for name, line in (
        ("in", "transfer_input_files = slow://h/f"),
        ("out", "output_destination = slow://h/d"),
    ):
        job, pid = hanging(pool, name, line)
        pool.run("condor_rm", job)
        pool.wait_until_empty()
        pool.wait_for(lambda pid=pid: not is_alive(pid), "the plug-in's end")


def test_a_mapped_folder_stands_in_for_its_urls(shared):
    shutil.make_archive(shared.origin / "packed", "gztar", shared.origin / "d")
    job = submit(
        shared,
        "cat a d/b d/e/c b e/c > all",
        "transfer_input_files = osdf:///ospool/a, "
        "osdf:///ospool/d?recursive, osdf:///ospool/packed.tar.gz?pack=auto",
        "output_destination = osdf:///ospool/results/",
    )
    shared.wait_for(lambda: shared.query(job, "ExitCode", tool="condor_history") == "0", "the job's end")
    assert tree(shared.origin / "results") == {"all": "12323"}


@pytest.mark.parametrize(
    ("line", "code", "subcode"),
    [
        ("transfer_input_files = osdf:///ospool/../x", 13, errno.EPERM),
        ("transfer_input_files = osdf:///ospool/out", 13, errno.EPERM),
        ("transfer_input_files = osdf:///ospool/missing", 13, errno.ENOENT),
        ("transfer_input_files = osdf:///ospool/d", 13, errno.EISDIR),
        ("transfer_input_files = osdf:///ospool/a?pack=auto", 13, errno.EINVAL),
        ("transfer_input_files = osdf:///ospoolx/a", 13, -1001),
        ("output_destination = osdf:///ospool/..", 12, errno.EPERM),
        ("output_destination = osdf:///ospool/\ntransfer_output_files = missing", 12, errno.ENOENT),
    ],
)
def test_a_mapped_url_reaches_only_files_in_its_folder(shared, line, code, subcode):
    assert hold_of(shared, submit(shared, "touch made", line))[:2] == (code, subcode)


@pytest.mark.parametrize("transfer", ["YES", "IF_NEEDED"])
def test_check_knows_the_schemes_of_a_pool_that_is_not_running(start_pool, transfer):
    pool = start_pool("FILETRANSFER_PLUGINS = /missing\nFILETRANSFER_URL_MAP = osdf:/// = /data", up=False)
    for scheme, status in (("osdf", 0), ("other", 1)):
        lines = f"should_transfer_files = {transfer}\ntransfer_input_files = {scheme}:///a"
        pool.write("job.sub", f"{JOB}use_oauth_services = box\n{lines}\nqueue")
        assert (
            pool.run("roost", "check", "job.sub", "--config", pool.folder, check=False).returncode == status
        )


def test_a_node_without_url_transfers_holds_a_job_that_insists(start_pool):
    pool = start_pool("ENABLE_URL_TRANSFERS = false")
    pool.write("shelf.sh", SHELF)
    lines = "transfer_plugins = shelf=shelf.sh", "transfer_input_files = shelf:///a", "+Requirements = true"
    assert hold_of(pool, submit(pool, "true", *lines))[:2] == (13, -1001)


def test_failure_files_come_back_in_place_of_the_outputs(pool):
    lines = (
        "when_to_transfer_output = ON_SUCCESS",
        "transfer_output_files = result",
        '+FailureFiles = "core, no"',
    )
    submit(pool, "touch result core; exit 1", *lines)
    pool.wait_until_empty()
    assert set(tree(pool.work)) == {"job.sub", "job.out", "core"}


def test_limit_directory_access_holds_a_job_whose_files_are_outside(start_pool):
    pool = start_pool(up=False)
    outside = plant(pool.work.parent / "work2", {"secret": "1"})
    plant(pool.work, {"in": "2", "folder": None})
    (pool.work / "folder/link").symlink_to(outside / "secret")
    (pool.work / "out").symlink_to(outside)
    pool.configure(f"LIMIT_DIRECTORY_ACCESS = {pool.work}")
    pool.up()
    spooled = submit(pool, "cat in", "transfer_input_files = in", options=["-spool"])
    pool.wait_for_status(spooled, 4)
    for line, code in (
        ("transfer_input_files = ../work2/secret", 13),
        ("transfer_input_files = folder", 13),
        ('transfer_output_remaps = "made = out/new/made"', 12),
        ("output = out/secret\nstream_output = true", 12),
    ):
        assert hold_of(pool, submit(pool, "touch made; echo 3", line))[:2] == (code, errno.EACCES)
    assert tree(outside) == {"secret": "1"}
    submit(pool, "cat in", "transfer_input_files = in", "output = new/job.out")
    pool.wait_for(lambda: pool.read("new/job.out") == "2", "the output")


def test_in_a_shared_pool_plugins_mapped_folders_and_tokens_have_only_the_jobs_rights():
    with shared_pool() as pool:
        origin = plant(pool.root / "origin", {"open": "1", "closed": "2"})
        (origin / "closed").chmod(0o600)
        pool.env["DAEMONS_OWN"] = "s3cret"
        pool.add_node("node", f"FILETRANSFER_URL_MAP = osdf:// = {origin}")
        user = pool.alice
        user.write("token", "3")
        user.write(
            "who.sh",
            '#!/bin/sh\necho $(id -u) $DAEMONS_OWN $(cat "$BEARER_TOKEN_FILE") >who\n'
            "echo '[ TransferSuccess = true ]' >$4",
        )
        lines = "transfer_plugins = who=who.sh\nscitokens_file = token\ntransfer_input_files = who://h/who, "
        script = 'id -u; cat who open; stat -c " %a %u" "$BEARER_TOKEN_FILE"'
        uid, *rest = user.output_of(script, f"{lines}osdf:///open").split()
        assert uid != "0"
        assert rest == [uid, "3", "1", "600", uid]
        assert hold_of(pool, user.submit("true", f"{lines}osdf:///closed"))[:2] == (13, errno.EACCES)


def test_a_comma_in_a_password_splits_no_list_and_a_warning_shows_no_login(pool):
    inputs = "transfer_input_files = http://me:s3,cr@t@127.0.0.1:1/a,missing@2"
    pool.write("job.sub", "\n".join([JOB, inputs, "hold = true", "queue"]))
    warnings = pool.run("condor_submit", "job.sub").stderr
    assert "= http://127.0.0.1:1/a,missing@2" in warnings
    assert pool.query("1.0", "TransferInput") == "http://me:s3%2Ccr@t@127.0.0.1:1/a,missing@2"
