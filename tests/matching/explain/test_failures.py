import signal

import pytest
from explaining import MONDAY_NOON as NOW
from explaining import job, run, slot, text_of

from roost.classads import parse
from roost.jobs.hold_codes import HoldCode
from roost.matching.explain import Finding
from roost.matching.explain.failed.failure_patterns import outcomes
from roost.matching.explain.failed.runs import failure
from roost.matching.explain.holds import hold_findings
from roost.matching.explain.job_checks import executable_problems, job_problems, shared_outputs

SANDBOXED = "should_transfer_files = YES"
SENT = job(SANDBOXED, "transfer_input_files = data/x.csv, tool.py")
IN_SANDBOX = "/pool/execute/a/dir_2059e1_1_1.0/"
CAUSES = {
    "job.sh: line 2: samtools: command not found\n": (job(), 127, "no_path", "getenv = PATH"),
    "job.sh: line 2: bwa: command not found": (job(), 2, "no_path", "bwa was not found"),
    "sh: 2: bwa: not found\n": (job('environment = "PATH=/bin"'), 127, "no_program", "Install it"),
    "job.sh: line 2: module: command not found": (job(), 127, "no_program", "#!/bin/bash -l"),
    "job.sh: 2: source: not found": (job(), 127, "no_program", "#!/bin/bash"),
    "job.sh: 2: tool.py: not found": (SENT, 127, "no_path", "Run ./tool.py"),
    "job.sh: 2: ./tool.py: not found": (SENT, 127, "no_interpreter", "#! line of ./tool.py"),
    "line 2: ./a: cannot execute: required file not found": (job(), 127, "no_interpreter", "#! line of ./a"),
    "job.sh: 2: ./other: not found": (SENT, 127, "no_program", "add other to transfer_input_files"),
    "job.sh: 2: ./tool.py: Permission denied": (SENT, 126, "not_executable", "chmod +x ./tool.py"),
    "job.sh: line 2: $'\\r': command not found\n": (job(), 127, "crlf", "dos2unix"),
    "a: error while loading shared libraries: libz.so.1: no": (job(), 127, "no_library", "lacks libz.so.1"),
    "ModuleNotFoundError: No module named 'numpy'": (job(), 1, "no_module", "no module numpy"),
    "job.sh: line 3: HOME: unbound variable": (job(), 1, "no_variable", "getenv = HOME"),
    "cat: y.csv: No such file or directory": (SENT, 1, "missing_input", "add y.csv to transfer_input_files"),
    "cat: z.csv: No such file or directory": (job(), 1, "missing_input", "which initialdir sets"),
    "cat: data/x.csv: No such file or directory": (SENT, 1, "missing_input", "have it open x.csv"),
    "Error: [Errno 2] No such file or directory: 'out/r.txt'": (SENT, 1, "missing_input", "mkdir -p out"),
    f"python3: can't open file '{IN_SANDBOX}a.py': [Errno 2] No such file": (
        SENT,
        2,
        "missing_input",
        "add a.py",
    ),
    "raise child_exception_type(n)\nError: No such file or directory: 'bwa'": (
        SENT,
        1,
        "no_path",
        "bwa was not",
    ),
    "ImportError: No module named 'fast'\nValueError: bad": (job(), 1, "failed", "exit 1 on a."),
    "the licence has expired": (job(), 127, "failed", "exit 127 on a."),
    "not a shell": (job(), 126, "failed", "exit 126 on a."),
    "done": (job("success_exit_code = 3"), 0, "failed", "its success_exit_code is 3"),
    "Killed": (job(), 137, "signal", "request_memory"),
}


@pytest.mark.parametrize("stderr", CAUSES)
def test_the_cause_of_a_failed_run(stderr):
    ad, code, kind, advice = CAUSES[stderr]
    found = failure(ad, run(code=code, stderr_tail=stderr), NOW)
    assert found.kind == kind
    assert advice in f"{found.text} {found.fix}"


def test_a_crash_outweighs_what_the_program_printed_before():
    crashed = run(code=None, exit_signal=signal.SIGSEGV, stderr_tail="rc: No such file or directory")
    assert failure(job(), crashed, NOW).kind == "signal"


HOLDS = {
    "RequestDisk KB": (34, 104, ""),
    "RequestMemory MB": (34, 102, ""),
    "AllowedJobDuration SECONDS": (46, 0, "The job exceeded allowed job duration of 00:05"),
    "a queue that allows more": (46, 0, "The job exceeded its queue's limit of 00:05 (QUEUE_a_MAX_RUNTIME)"),
    "$$(Site:VALUE)": (0, 0, "Cannot expand $$ expression (Site)."),
}


@pytest.mark.parametrize("advice", HOLDS)
def test_the_fix_for_a_hold_names_the_limit_that_was_met(advice):
    code, subcode, reason = HOLDS[advice]
    held = job(HoldReasonCode=code, HoldReasonSubCode=subcode, HoldReason=reason)
    assert advice in hold_findings(held, [], NOW)[0].fix


@pytest.mark.parametrize(
    ("code", "reason", "fix"),
    [
        (HoldCode.IWD_ERROR, "Cannot access /a: No such file or directory", "Create it."),
        (HoldCode.IWD_ERROR, "Cannot access /a: Permission denied", "Give the job's account access"),
        (HoldCode.TRANSFER_OUTPUT_ERROR, "writing /a: No space left on device", "Free some space"),
        (HoldCode.TRANSFER_INPUT_ERROR, "the server answered 503", ""),
        (HoldCode.SPOOLING_INPUT, "Spooling input data files", "Let `condor_submit -spool` finish"),
    ],
)
def test_a_hold_has_a_fix_only_if_its_reason_has_one(code, reason, fix):
    [finding] = hold_findings(job(HoldReasonCode=int(code), HoldReason=reason), [], NOW)
    assert finding.fix.startswith(fix)
    assert bool(finding.fix) == bool(fix)


@pytest.mark.parametrize(("amount", "count"), [("5", 1), ("5 MB", 0), ("5120K", 0)])
def test_a_unit_is_missed_only_where_there_is_none(amount, count):
    assert len(job_problems(job(f"request_memory = {amount}"), [], NOW)) == count


def test_a_jobs_text_cannot_control_the_terminal():
    assert Finding("", "\x1b[2Jgone\r").lines() == [r"\x1b[2Jgone\r"]


@pytest.mark.parametrize(
    ("release", "permanent"),
    [
        ("false", True),
        ("NumJobStarts < 3 && time() - EnteredCurrentStatus > 60", True),
        ("NumJobStarts < 9 && time() - EnteredCurrentStatus > 60", False),
    ],
)
def test_a_hold_is_permanent_unless_a_release_can_come(release, permanent):
    held = job(HoldReasonCode=3, HoldReason="policy", NumJobStarts=3, EnteredCurrentStatus=int(NOW))
    assert any(finding.fatal for finding in hold_findings(held, [], NOW, [parse(release)])) == permanent


PATTERNS = {
    "All 3 failures were on bad, exit 127.": {n: [run("bad", 127), run("good", 0, 2)] for n in range(3)},
    "Every run failed, on all 2 machines, exit 1": {0: [run("a", 1)], 1: [run("b", 1)]},
    "All 2 failures were exit 1, in jobs 0 and 1.": {0: [run("a", 1)], 1: [run("a", 1)], 2: [run("a")]},
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_pattern_in_a_clusters_failures(pattern):
    assert outcomes(job(), PATTERNS[pattern], NOW)[1].text.startswith(pattern)


@pytest.mark.parametrize(
    ("failures_on_big", "runs_on_big", "kind"), [(18, 20, "bad_node"), (18, 180, "failures")]
)
def test_a_machine_is_blamed_for_its_rate_of_failures(failures_on_big, runs_on_big, kind):
    runs = [run("big", int(n < failures_on_big)) for n in range(runs_on_big)]
    runs += [run("small", int(n < 2)) for n in range(20)]
    assert outcomes(job(), dict(enumerate([each] for each in runs)), NOW)[1].kind == kind


TRAPS = {
    "on_exit_hold = ExitCode != 0": "on_exit_hold = ExitBySignal || (ExitCode != 0)",
    "on_exit_remove = ExitCode == 0 || NumJobStarts > 2": "NumJobStarts > 2) =?= true",
    "max_retries = 3\nretry_until = ExitCode > 5": "Write (ExitCode > 5) =?= true",
    "on_exit_remove = false": "even a job that succeeds",
    'periodic_remove = JobStatus == "Held"': 'Write 5 for "Held"',
    "deferral_time = 3600": "deferral_time = QDate + 3600",
    "cron_hour = 25": "Invalid parameter value '25' for CronHour",
    "cron_month = 2\ncron_day_of_month = 30": "no month of CronMonth has a day",
    "hold = true": "until it is released",
    "+Flavour = espresso": 'Write +Flavour = "espresso"',
    'environment = "PATH=$PATH:/opt/bin"': "Write $ENV(PATH)",
    "on_exit_remove = ExitCode =?= 0": "max_retries",
    "periodic_release = NumJobStart < 3": "Write NumJobStarts",
    "periodic_remove = JobStatus == 1": "would be removed",
    "request_memory = 4": "request_memory = 4 GB",
    "arguments = in > out": "No shell",
    "arguments = $$(Machin)": "Write $$(Machine)",
    "rank = Memroy": "Write rank = Memory",
    'requirements = FileSystemDomain != "x"': "Write TARGET.FileSystemDomain",
}


@pytest.mark.parametrize(("command", "advice"), TRAPS.items())
def test_a_mistake_is_found_before_submission(command, advice):
    (finding,) = job_problems(job(command), [slot("a", FileSystemDomain="x")], NOW)
    assert advice in text_of([finding])


SOUND = [
    *(
        "",
        "max_retries = 3",
        "rank = Memory",
        "deferral_time = QDate + 60",
        "+Since = QDate",
        "+Cores = Cpus",
    ),
    "on_exit_hold = ExitBySignal || ExitCode != 0",
    "on_exit_hold = ExitCode == 1",
    "on_exit_remove = (ExitCode == 0 || NumJobStarts > 2) =?= true",
    "on_exit_remove = false\ncron_hour = 3",
    "periodic_hold = GPUsUsage < 0.1 || ResidentSetSize_RAW > 1e6",
    "executable = /bin/sh\narguments = -c ~/bin/tool",
    "arguments = $$(AssignedGPUs)",
]


@pytest.mark.parametrize("commands", SOUND)
def test_a_correct_job_has_no_findings(commands):
    assert job_problems(job(commands), [slot("a")], NOW) == []


def test_jobs_that_write_one_file():
    (finding,) = shared_outputs([job("output = out")] * 3, NOW)
    assert finding.text.startswith("3 jobs have output = out")


@pytest.mark.parametrize(
    ("start", "count"),
    [
        (b"echo hi\n", 1),
        (b"\xef\xbb\xbf#!/bin/sh", 1),
        (b"#!/bin/sh\r\n", 1),
        (b"#!/bin/sh", 0),
        (b"\x7fELF", 0),
    ],
)
def test_a_program_that_cannot_start(start, count):
    assert len(list(executable_problems("job.sh", start))) == count
