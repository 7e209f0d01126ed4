"""condor_submit and `roost submit`, through the real commands."""

import pytest

HELD = "executable = /bin/echo\nhold = true\n"


@pytest.fixture(scope="module")
def pool(start_module_pool):
    return start_module_pool()


def test_a_dry_run_needs_no_pool_and_a_submission_says_how_to_get_one(start_pool):
    pool = start_pool(up=False)
    pool.write("job.sub", "executable = /bin/echo\narguments = $(a) $(Item)\n")
    empty = {"CONDOR_CONFIG": str(pool.write("condor_config", ""))}
    done = pool.run("condor_submit", "-dry-run", "ads", "a=1", "job.sub", "-queue", "in", "p", "q", env=empty)
    assert done.stdout == "Dry-Run job(s)..\n2 job(s) dry-run to cluster 1.\n"
    assert 'Args="1 p"\n' in pool.read("ads")
    assert pool.read("ads").endswith('ProcId=0\n\nProcId=1\nArgs="1 q"\n')
    done = pool.run("condor_submit", "job.sub", "-queue", "1", env=empty, check=False)
    assert (done.returncode, "roost up" in done.stderr) == (1, True)


def test_the_command_line_goes_around_the_file(pool):
    text = HELD + "b = file\nc = file\narguments = $(a) $(b) $(c)\n+JobBatchName = 1\nqueue"
    cluster = pool.submit(text, "a=line", "b=line", "-append", "c = line", "--batch-name", 'a "night" run')
    assert pool.query(cluster, "Args", "JobBatchName") == 'line file line a "night" run'


def test_what_is_printed(pool):
    text = HELD + "requst_cpus = 2\nqueue 2\n"
    plain = pool.run("condor_submit", input=text)
    cluster = int(plain.stdout.split()[-1].rstrip("."))
    assert plain.stdout == f"Submitting job(s)..\n2 job(s) submitted to cluster {cluster}.\n"
    assert plain.stderr.startswith("WARNING: the line 'requst_cpus = 2' was unused")
    terse = pool.run("condor_submit", "--terse", "-unused", "-", input=text)
    assert (terse.stdout, terse.stderr) == (f"{cluster + 1}.0 - {cluster + 1}.1\n", "")
    assert f'** Proc {cluster + 2}.1:\nArguments = ""\n' in pool.out("condor_submit", "-", input=text)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("initialdir = run$(Process)\nqueue 2", []),
        ("queue 2\nqueue", ["-maxjobs", "2"]),
        ("queue", ["-name", "elsewhere"]),
        ("queue", ["-pool", "elsewhere"]),
    ],
)
def test_a_submission_is_all_or_nothing(pool, text, flags):
    pool.write("run0/file", "")
    before = pool.out("condor_q", "-af", "ClusterId")
    done = pool.run("condor_submit", *flags, input=HELD + text, check=False)
    assert (done.returncode, done.stderr[:6], done.stdout) == (1, "ERROR:", "")
    assert pool.out("condor_q", "-af", "ClusterId") == before


def test_jobs_whose_inputs_cannot_be_spooled_are_removed(pool):
    before = pool.out("condor_q", "-af", "ClusterId")
    done = pool.run(
        "condor_submit", "-spool", input="executable = /bin/cat\ninput = absent\nqueue", check=False
    )
    assert (done.returncode, "absent" in done.stderr, "was removed" in done.stderr) == (1, True, True)
    pool.wait_for(lambda: pool.out("condor_q", "-af", "ClusterId") == before, "the cluster to leave")


def test_a_command_runs_in_this_folder_with_its_words_and_environment_intact(pool):
    pool.write("data/in.txt", "from the folder\n")
    script = 'cat "$1"; shift; printf "<%s>" "$@" "$LAB"; exit 3'
    words = ["$(Process)", "$$(date) $$$([1])", 'it\'s "so"', "", "a\nqueue 9"]
    command = ["sh", "-c", script, "sh", "data/in.txt", *words]
    done = pool.run("roost", "submit", "--wait", "--", *command, env={"LAB": "x $$(y)"}, check=False)
    assert done.returncode == 3
    expected = "from the folder\n" + "".join(f"<{word}>" for word in [*words, "x $$(y)"])
    assert pool.read(f"roost-{done.stdout.strip()}.out") == expected


def test_an_array_numbers_its_jobs(pool):
    cluster = pool.out("roost", "submit", "--array", "2-6:4,9", "--wait", "printenv", "ROOST_ARRAY_INDEX")
    assert [pool.read(f"roost-{cluster}.{index}.out") for index in (2, 6, 9)] == ["2\n", "6\n", "9\n"]


def test_options_become_attributes(pool):
    first = pool.out(
        "roost", "submit", "--at", "2099-01-01 00:00 UTC", "--cpus", "2", "--memory", "1G", "true"
    )
    assert (
        pool.query(first, "JobStatus", "StartAfter", "RequestCpus", "RequestMemory") == "1 4070908800 2 1024"
    )
    second = pool.out("roost", "submit", "--after", f"afterany:{first}", "--", "true")
    assert pool.query(second, "JobStatus", "DependsOn") == f"1 afterany:{first}"


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["no-such-program"], "command not found"),
        (["--array", "5-1", "true"], "not a range"),
        (["--array", "1-999999999999", "true"], "over the limit"),
        (["--memory", "lots", "true"], "such as 512M"),
        (["--at", "03/04/2099", "true"], "could be"),
    ],
)
def test_a_mistaken_command_is_refused(pool, words, phrase):
    done = pool.run("roost", "submit", *words, check=False)
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert phrase in done.stderr
