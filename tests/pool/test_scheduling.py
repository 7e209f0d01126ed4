"""The collector and the negotiator, through the real commands."""

WAITER = """#!/bin/sh
echo $2 >> $1/started
until [ -e $1/go.$2 ] || [ -e $1/go ]; do sleep 0.05; done
"""


def submit(pool, name, count=1, extra=""):
    """Jobs NAME0, NAME1... that run until the file go.NAME0 or go exists."""
    pool.write("wait.sh", WAITER)
    return pool.submit(
        f"executable = wait.sh\narguments = {pool.work} {name}$(Process)\n{extra}\nqueue {count}"
    )


def started(pool, count):
    def names():
        return pool.read("started").split() if (pool.work / "started").exists() else []

    pool.wait_for(lambda: len(names()) >= count, f"{count} jobs to start")
    return names()


def test_a_second_submitter_is_next_in_a_full_pool(start_pool):
    pool = start_pool("NUM_CPUS = 2")
    submit(pool, "ada", 20, "accounting_group_user = ada")
    started(pool, 2)
    submit(pool, "bob", 1, "accounting_group_user = bob")
    pool.wait_for(lambda: "bob@" in pool.out("condor_userprio", "-allusers"), "the negotiator to hear of bob")
    pool.write("go.ada0", "")
    assert started(pool, 3)[2] == "bob0"


def test_limits_and_priority_factors_outlast_the_negotiator_and_the_collector(start_pool):
    pool = start_pool("NUM_CPUS = 4\nSOLVER_LIMIT = 2\nUID_DOMAIN = lab")
    submit(pool, "solve", 3, "concurrency_limits = solver\naccounting_group_user = ada")
    started(pool, 2)
    pool.run("condor_userprio", "-setfactor", "ada@lab", "25")
    pool.kill("negotiator")
    pool.kill("collector")
    submit(pool, "other")
    assert started(pool, 3)[2] == "other0"
    assert pool.query("1.2", "JobStatus") == "1"
    assert "25.00" in pool.out("condor_userprio", "-allusers")
    pool.write("go", "")
    pool.wait_until_empty()


def test_a_machine_preempts_for_the_job_that_it_prefers(start_pool):
    pool = start_pool('NUM_CPUS = 1\nRANK = TARGET.Team is "optics"')
    guest = submit(pool, "guest")
    started(pool, 1)
    submit(pool, "owner", extra='+Team = "optics"')
    assert started(pool, 2) == ["guest0", "owner0"]
    pool.wait_for_status(guest, 1)
    pool.write("go", "")
    assert started(pool, 3)[2] == "guest0"


def test_a_window_opens_when_the_clock_is_set(start_pool):
    pool = start_pool("TIMEZONE = Asia/Tokyo\nSTART = ClockMin >= 18 * 60")
    pool.run("roost", "clock", "set", "2027-03-01 10:30")
    night = submit(pool, "night")
    assert pool.out("condor_status", "-af", "ClockMin", "ClockDay") == "630 1"
    assert pool.query(night, "JobStatus") == "1"
    pool.run("roost", "clock", "set", "2027-03-01 17:59:59")
    assert started(pool, 1) == ["night0"]


def test_each_job_of_a_claim_reads_what_the_last_one_wrote(start_pool):
    pool = start_pool("NUM_CPUS = 1")
    pool.write("add.sh", "#!/bin/sh\nread -r n <sum\necho $((n + 1)) >sum\n")
    pool.write("sum", "0\n")
    transfer = "should_transfer_files = YES\ntransfer_input_files = sum\ntransfer_output_files = sum"
    pool.submit(f"executable = add.sh\n{transfer}\nqueue 100")
    pool.wait_until_empty()
    assert pool.read("sum") == "100\n"


def test_scheduler_jobs_start_in_order_of_priority(start_pool):
    pool = start_pool("START_SCHEDULER_UNIVERSE = TotalSchedulerJobsRunning < 1")
    pool.write("note.sh", "#!/bin/sh\necho $1 >>order\n")
    pool.submit(
        "universe = scheduler\nexecutable = note.sh\narguments = $(p)\npriority = $(p)\nqueue p in 1 3 2"
    )
    pool.wait_until_empty()
    assert pool.read("order").split() == ["3", "2", "1"]


def test_jobs_that_differ_in_an_attribute_with_a_computed_name_are_matched_apart(pool):
    lines = 'executable = /bin/true\nlog = log\nrequirements = MY[Key] == 2\n+Key = "Chosen"\n+Chosen = $(n)'
    cluster = pool.submit(f"{lines}\nqueue n in 1 2")
    pool.run("condor_wait", "-wait", "60", "log", f"{cluster}.1")
    assert pool.out("condor_q", "-constraint", "JobStatus == 1", "-af", "ProcId").split() == ["0"]
