import signal

import pytest
from explaining import MONDAY_NOON as NOW
from explaining import job, run, slot, text_of
from roost.classads import parse
from roost.matching.explain import Finding
from roost.matching.explain.failures import failure, hold_findings
from roost.matching.explain.outcomes import outcomes
from roost.matching.explain.traps import program_traps, shared_outputs, traps

CAUSES = {
    "no_path": (job(), run(code=127, stderr_tail="job.sh: line 2: samtools: command not found\n")),
    "no_program": (job('environment = "PATH=/bin"'), run(code=127, stderr_tail="sh: 2: bwa: not found\n")),
    "crlf": (job(), run(code=127, stderr_tail="job.sh: line 2: $'\\r': command not found\n")),
    "no_library": (
        job(),
        run(code=127, stderr_tail="a: error while loading shared libraries: libz.so.1: no"),
    ),
    "no_module": (job(), run(code=1, stderr_tail="ModuleNotFoundError: No module named 'numpy'")),
    "missing_input": (job(), run(code=1, stderr_tail="cat: data.csv: No such file or directory")),
    "signal": (job(), run(code=None, exit_signal=signal.SIGSEGV)),
    "failed": (job(), run(code=127, stderr_tail="the licence has expired")),
}


@pytest.mark.parametrize("kind", CAUSES)
def test_the_cause_of_a_failed_run(kind):
    assert failure(*CAUSES[kind], NOW).kind == kind


def test_a_jobs_text_cannot_steer_the_terminal():
    assert Finding("", "\x1b[2Jgone\r").lines() == [r"\x1b[2Jgone\r"]


@pytest.mark.parametrize(
    ("release", "for_good"),
    [
        ("false", True),
        ("NumJobStarts < 3 && time() - EnteredCurrentStatus > 60", True),
        ("NumJobStarts < 9 && time() - EnteredCurrentStatus > 60", False),
    ],
)
def test_a_hold_is_for_good_unless_a_release_can_come(release, for_good):
    held = job(HoldReasonCode=3, HoldReason="policy", NumJobStarts=3, EnteredCurrentStatus=int(NOW))
    assert any(finding.fatal for finding in hold_findings(held, [], NOW, [parse(release)])) == for_good


PATTERNS = {
    "All 3 failures were on bad, exit 127.": {n: [run("bad", 127), run("good", 0, 2)] for n in range(3)},
    "Every run failed, on all 2 machines, exit 1": {0: [run("a", 1)], 1: [run("b", 1)]},
    "All 2 failures were exit 1, in jobs 0 and 1.": {0: [run("a", 1)], 1: [run("a", 1)], 2: [run("a")]},
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_pattern_in_a_clusters_failures(pattern):
    assert outcomes(job(), PATTERNS[pattern], NOW)[1].text.startswith(pattern)


TRAPS = {
    "on_exit_hold = ExitCode != 0": "on_exit_hold = ExitBySignal || (ExitCode != 0)",
    "on_exit_remove = ExitCode == 0 || NumJobStarts > 2": "does not retry a job that is killed",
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
def test_traps(command, advice):
    (finding,) = traps(job(command), [slot("a", FileSystemDomain="x")], NOW)
    assert advice in text_of([finding])


@pytest.mark.parametrize(
    "commands", ["", "max_retries = 3", "on_exit_hold = ExitBySignal || ExitCode != 0", "rank = Memory"]
)
def test_a_sound_job_has_no_traps(commands):
    assert traps(job(commands), [slot("a")], NOW) == []


def test_jobs_that_write_one_file():
    (finding,) = shared_outputs([job("output = out")] * 3, NOW)
    assert finding.text.startswith("3 jobs have output = out")


@pytest.mark.parametrize(
    ("start", "count"), [(b"echo hi\n", 1), (b"\xef\xbb\xbf#!/bin/sh", 1), (b"#!/bin/sh", 0), (b"\x7fELF", 0)]
)
def test_a_program_that_cannot_start(start, count):
    assert len(list(program_traps("job.sh", start))) == count
