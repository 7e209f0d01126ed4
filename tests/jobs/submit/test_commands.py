"""From submit commands to job attributes, refusals and warnings."""

import pytest
from submitting import NOW, Desk, value_of

from roost.base.errors import UserError

PLATFORM = '(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX")'
ROOM = "(TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory)"
FILES = "((TARGET.FileSystemDomain == MY.FileSystemDomain) || (TARGET.HasFileTransfer))"
RETRY = "NumJobCompletions > JobMaxRetries || ExitCode =?="


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


ATTRIBUTES = {
    "": {"JobStatus": 1, "JobUniverse": 5, "Out": "/dev/null", "RequestCpus": 1, "FileSystemDomain": "lab"},
    "universe = Local": {"JobUniverse": 12, "KillSig": "SIGTERM", "JobLeaseDuration": None},
    "shell = ls | wc": {"Cmd": "/bin/sh", "Arguments": "-c ls' '|' 'wc"},
    'arguments = -v   \\"x\\"': {"Args": '-v "x"', "Arguments": None},
    "arguments = \" 'p q'  '' \"": {"Args": None, "Arguments": "p' 'q ''"},
    "environment = ^A=1^B=2;3": {"Environment": "A=1 B=2;3"},
    "env = |A=1|B=2": {"Env": "A=1;B=2"},
    "env = |A=1|B=2;3": {"Environment": "A=1 B=2;3"},
    "environment = B=p q;A=1": {"Environment": "A=1 B=p' 'q"},
    "hold = 2 > 1": {"JobStatus": 5, "HoldReasonCode": 15},
    "prio = 3 * 4": {"JobPrio": 12},
    "RequestMemory = 0.25 g\nrequest_disk = 3MB": {"RequestMemory": 256, "RequestDisk": 3072},
    "request_memory = undefined": {"RequestMemory": None},
    "request_memory = 1G, 3G": {"RequestMemory": 1024, "RetryRequestMemory": "{ 3072 }"},
    "retry_request_memory = 2G, 4G": {"RetryRequestMemory": "{ 2048,4096 }"},
    "request_memory = 1G\nretry_request_memory_increase = 500": {"RetryRequestMemory": "{ 1524 }"},
    "request_memory = 1G\nretry_request_memory_increase = RequestMemory * 3\nretry_request_memory_max = 8G": {
        "RetryRequestMemory": "{ 3072,8192 }"
    },
    "request_gpus = 1\nrequire_gpus = A || B\ngpus_minimum_memory = 8G\ngpus_minimum_runtime = 12.1": {
        "RequireGPUs": "(A || B) && GlobalMemoryMb >= GPUsMinMemory && MaxSupportedVersion >= GPUsMinRuntime",
        "GPUsMinMemory": 8192,
        "GPUsMinRuntime": 12010,
    },
    "retry_until = 9": {"JobMaxRetries": 2, "OnExitRemove": f"{RETRY} 0 || ExitCode =?= 9"},
    "success_exit_code = 3\non_exit_remove = A ? B : C": {
        "OnExitRemove": f"{RETRY} JobSuccessExitCode || (A ? B : C)"
    },
    "cron_hour = */2\ncron_window = 9\ndeferral_window = 4": {"CronHour": "*/2", "DeferralWindow": 9},
    "nice_user = true": {"AccountingGroup": "nice-user.ada", "MaxJobRetirementTime": 0},
    "concurrency_limits = Solver:2 DB": {"ConcurrencyLimits": "db,solver:2"},
    "kill_sig = 10\nhold_kill_sig = sighup": {"KillSig": "SIGUSR1", "HoldKillSig": "SIGHUP"},
    "when_to_transfer_output = on_exit_or_evict": {"ShouldTransferFiles": "YES", "FileSystemDomain": None},
    "transfer_input_files = https://x.test/a , b c": {
        "TransferInput": "https://x.test/a,b c",
        "WantTransferPluginMethods": "https",
    },
    'transfer_output_remaps = "a = b; c = file:///d"': {"WantTransferPluginMethods": "file"},
    "max_idle = 4": {"JobMaterializeMaxIdle": 4, "JobMaterializeLimit": 1},
    "priority = 1\n+jobprio = 2\nMY.Tag = Other + 1\n+ProcId = 5": {
        "JobPrio": 2,
        "Tag": "Other + 1",
        "ProcId": 0,
    },
    "start_after = now + 2 hours\nbatch_queue = night": {
        "StartAfter": int(NOW) + 7200,
        "BatchQueue": "night",
    },
    "depends_on = 12, AfterAny:13.0:14": {"DependsOn": "afterok:12,afterany:13.0,afterany:14"},
    "arguments = $(JobId) $(Year)-$(Month)-$(Day) $(OPSYS) $(FILESYSTEM_DOMAIN)": {
        "Args": "7.0 2027-03-01 LINUX"
    },
    "use_x509userproxy = false": {"JobStatus": 1},
}


@pytest.mark.parametrize(("text", "expected"), ATTRIBUTES.items())
def test_attributes(desk, text, expected):
    [ad] = desk.ads(text)
    assert {name: value_of(ad, name) for name in expected} == expected


REQUIREMENTS = {
    "": f"{PLATFORM} && {ROOM} && {FILES}",
    "universe = scheduler": f"{PLATFORM} && {ROOM}",
    'requirements = Arch=="A" || OpSysName': f'(Arch == "A" || OpSysName) && {ROOM} && {FILES}',
    "should_transfer_files = yes": f"{PLATFORM} && {ROOM} && (TARGET.HasFileTransfer)",
    "request_cpus = 2\nrequest_Seats = 1\nrequest_None = 0": (
        f"{PLATFORM} && {ROOM} && (TARGET.Cpus >= RequestCpus) && (TARGET.Seats >= RequestSeats) && {FILES}"
    ),
    "request_gpus = 2\ngpus_minimum_capability = 8": (
        f"{PLATFORM} && {ROOM} && "
        f"(countMatches(MY.RequireGPUs,TARGET.AvailableGPUs) >= RequestGPUs) && {FILES}"
    ),
    "+Requirements = HasR": "HasR",
}


@pytest.mark.parametrize(("text", "expected"), REQUIREMENTS.items())
def test_requirements(desk, text, expected):
    assert desk.values(text, "Requirements") == [expected]


REFUSALS = {
    "universe = java": ["'java' is not a supported universe", "job.sub:2", "vanilla"],
    "executable = absent": ["Executable file absent does not exist"],
    "executable = .": ["is a directory"],
    "executable =": ["No 'executable' parameter"],
    "initialdir = run$(Process)": ["No such directory", "run0"],
    "request_memory = 2 gigs": ["Parse error in expression", "RequestMemory = 2 gigs", "2GB"],
    "requirements = A = 1": ["write =="],
    "rank = 1 # best": ["line of its own"],
    "requirements = Requirements && A": ["Is Circular"],
    'arguments = a "b"': ["illegal unescaped double-quote"],
    'arguments = "a \'b"': ["Unbalanced quote"],
    "environment = A": ["Missing '='"],
    "hold = yes": ["hold=yes is invalid, must eval to a boolean."],
    "priority = high": ["must eval to an integer"],
    "deferral_time = 16:00": ["non-negative integer", "start_after"],
    "should_transfer_files = no\ntransfer_output_files = a": ["disabled should_transfer_files", "job.sub:3"],
    "request_memory = 1,5G": ["one size or two"],
    "retry_request_memory = 4G, 2G": ["increasing sequence"],
    "request_memory = 1\nretry_request_memory_increase = 1\nretry_request_memory_max = 1T": ["over 1,000"],
    "start_after = 03/04/2027": ["2027-03-04 or 2027-04-03"],
    "depends_on = after:12": ["'after' is neither"],
    "+Not-A-Name = 1": ["not an attribute name"],
    "output o.txt": ["Line 2", "Perhaps: output = o.txt"],
    "output = a\udcff": ["not UTF-8 text"],
    "JOB A a.sub": ["condor_submit_dag"],
    "a = $(b)\nb = $(a)\noutput = $(a)": ["refers to itself", "job.sub:4"],
    "arguments = \u201ca b\u201d": ["job.sub:2", "U+201C"],
}


@pytest.mark.parametrize(("text", "phrases"), REFUSALS.items())
def test_refusals(desk, text, phrases):
    with pytest.raises(UserError) as refusal:
        desk.expand(text)
    assert [phrase for phrase in phrases if phrase not in str(refusal.value)] == []


WARNINGS = {
    "requst_disk = 1G": "the line 'requst_disk = 1G' was unused by condor_submit. Is it a typo?\n"
    "  At job.sub:2. The nearest command is request_disk.",
    "queue\nrank = 1": "after the last queue statement",
    "queue x in (a)": "the Queue variable 'x' was unused",
    "request_gpu = 1": "did you mean request_gpus?",
    "require_gpus = A": "no effect with this job's other commands",
    "ec2_tag_name = x": "for the grid universe",
    "input = absent": "No such file or directory",
    "output = absent/$(Process)\nqueue 100": "absent/0",
    "start_after = 2020-01-01": "has passed",
    'output = $(a)$(b)\nqueue a, b from ("p q",r)': "split inside them",
    "output = $(a)$(b)\nqueue a, b from (\n p, q\n r\n)": "for b at ItemIndex=1!\n  At job.sub:5: r",
    "output = $(a)$(b)\nqueue a, b from (\n A, B\n p, q\n)": "looks like a heading",
    "output = $(a)$(b)\nqueue a, b from (\n Runs of 2026\n p, q\n)": "looks like a heading",
    "output = $(a)$(b)\nqueue a, b from (\n Runs of 2026,\n p, q\n)": "looks like a heading",
    "output = $(a)$(b)\nqueue a, b from (\n sample seed\n p 1\n q 2\n)": "looks like a heading",
    "SUBMIT.request_cpus = 3": "Leave out SUBMIT.",
    "output = $(a)$(b)\nqueue a, b from (p,q,)": "becomes part of $(b)",
    "cluster = east\noutput = $(cluster)": "$(Cluster) is always part of the job's id",
    '+ToolDaemonCmd = "gdb"': "ToolDaemonCmd has no effect in Roost. Run that program from",
    'MY.flockto = "east"': 'At job.sub:2: MY.flockto = "east"',
    '+RequestedChroot = "$(Process)"\nqueue 100': "Use container_image.",
    "+SpoolOnEvict = true": "Use checkpoint_exit_code",
    "run_as_owner = false": "The pool decides which account",
    "copy_to_spool = true": "The executable is read when the job starts",
    "tool_daemon_cmd = gdb": "No debugger is started",
    "queue 0": 'only empty "queue" commands',
}


@pytest.mark.parametrize(("text", "phrase"), WARNINGS.items())
def test_one_warning(desk, text, phrase):
    [warning] = desk.expand(text).warnings
    assert phrase in warning


@pytest.mark.parametrize(
    "text",
    [
        "notification = Never\nnotify_user = ada",
        '+SpoolOnEvict = false\n+ToolDaemonCmd =\n+JobNotification = 0\n+RequestedChroot = ""\n+Colour = 3',
        "run_as_owner = true\nstream_input = false\nwant_job_networking = false\ncopy_to_spool = False",
    ],
)
def test_what_asks_for_nothing_draws_no_warning(desk, text):
    assert desk.expand(text).warnings == []


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("requirements = Memory = 5", "write == rather than ="),
        ("requirements = Memory > 5 # enough", "A comment must"),
        ("+Note = two words", "double quotes"),
        ("request_memory = 2 gigs", "A size is a number"),
        ('requirements = Name == "a = #1" &&', ""),
        ("request_memory = max({1, 2}", ""),
    ],
)
def test_a_parse_error_has_only_the_advice_that_fits(desk, text, advice):
    with pytest.raises(UserError) as refusal:
        desk.expand(text)
    known = ("write == rather than =", "A comment must", "double quotes", "A size is a number")
    assert [each for each in known if each in refusal.value.hint] == [advice] * bool(advice)


def test_a_sound_description_draws_no_warning_and_makes_no_file(desk):
    text = "name = a\noutput = $(name).out\nlog = l\ninput = absent\nskip_filechecks = true"
    assert desk.expand(text).warnings == []
    assert [path.name for path in desk.folder.iterdir()] == ["job.sh"]


def test_warnings_are_bounded(desk):
    assert len(desk.expand("input = absent.$(Process)\nqueue 500").warnings) == 51


def test_a_log_may_be_in_a_folder_that_the_schedd_can_make(desk):
    assert desk.expand("log = absent/too/l").warnings == []
    assert "Invalid log file" in desk.expand("log = job.sh/below/l").warnings[0]


def test_file_checks_can_be_made_refusals(desk):
    with pytest.raises(UserError, match="Invalid log file"):
        desk.expand("log = absent/l", desk.context("SUBMIT_SKIP_FILECHECKS = false"))


def test_a_script_with_windows_line_ends_needs_allow_crlf_script(desk):
    desk.write("job.sh", "#!/bin/sh\r\n")
    with pytest.raises(UserError, match="CRLF"):
        desk.expand("")
    assert "CRLF" in desk.expand("", desk.context(allow_crlf_script=True)).warnings[0]


def test_sizes_count_each_jobs_own_inputs(desk):
    desk.write("small", "x")
    desk.write("folder/large", "x" * 5000)
    assert desk.values("transfer_input_files = $(f)\nqueue f in small folder", "DiskUsage") == [2, 6]


def test_without_touching_files_nothing_need_exist(desk):
    submission = desk.expand("executable = a\ninitialdir = b\ninput = c", desk.context(touch_files=False))
    assert (submission.warnings, submission.cluster["DiskUsage"]) == ([], 0)


@pytest.mark.parametrize(
    ("getenv", "expected"),
    [("true", "LAB_A=own LAB_KEY=2 TERM=3"), ("lab_*, !*KEY", "LAB_A=own"), ("false", "LAB_A=own")],
)
def test_getenv(desk, getenv, expected):
    variables = {"LAB_A": "1", "LAB_KEY": "2", "TERM": "3", "LAB_LINES": "a\nb", "LAB_BYTES": "\udcff"}
    text = f"getenv = {getenv}\nenvironment = LAB_A=own"
    assert desk.values(text, "Environment", desk.context(environment=variables)) == [expected]


def test_the_configuration_adds_to_jobs(desk):
    context = desk.context("""
        Site = "north"
        JobPrio = 4
        SUBMIT_ATTRS = Site, +JobPrio
        APPEND_RANK = Mips
        JOB_DEFAULT_REQUESTDISK = 1M
        SUBMIT_TEMPLATE_NAMES = Cores
        SUBMIT_TEMPLATE_Cores = request_cpus = $(1:2)
    """)
    [ad] = desk.ads("priority = 1\nrank = Memory\nuse template : cores(6)", context)
    names = ("Site", "JobPrio", "Rank", "RequestDisk", "RequestCpus")
    assert [value_of(ad, name) for name in names] == ["north", 4, "(Memory) + (Mips)", 1024, 6]


def test_spooled_jobs_wait_for_their_inputs(desk):
    [ad] = desk.ads("output = ./a=b\nerror = ./a=b", desk.context(spool=True))
    names = ("JobStatus", "HoldReasonCode", "Out", "Err", "TransferOutputRemaps")
    assert [ad[name] for name in names] == [
        5,
        16,
        "_condor_stdout",
        "_condor_stdout",
        r"_condor_stdout=./a\=b",
    ]
    assert "CompletionDate" in value_of(ad, "LeaveJobInQueue")
