"""Input past a stated limit is refused by the real command, under a cap on its memory and CPU time."""

import resource

import pytest

from roost.base.text import MAX_FILE_CHARS
from roost.classads.limits import MAX_NESTING, MAX_TEXT, MAX_TOKENS
from roost.config.macros.conditions import MAX_IF_DEPTH
from roost.config.macros.expansion import MAX_DEPTH, MAX_EXPANDED_CHARS, MAX_SUBSTITUTIONS
from roost.config.macros.reader import MAX_INCLUDE_DEPTH, MAX_INCLUDES
from roost.jobs.submit import MAX_JOBS

MEMORY_CAP_BYTES = 512 << 20
CPU_CAP_S = 10


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))


def doubling(line, last):
    """Forty levels, each of which holds the next twice."""
    return "\n".join([*(line.format(n, n + 1) for n in range(40)), last])


@pytest.fixture(scope="module")
def pool(start_module_pool):
    pool = start_module_pool()
    for level in range(15):
        pool.write(f"fan{level}", f"include : fan{level + 1}\n" * 3)
    pool.write("huge", "x" * (MAX_FILE_CHARS + 1))
    pool.write("fan15", "")
    pool.write("self.dag", "INCLUDE self.dag\n")
    yield pool
    (pool.work / "huge").unlink()


def assert_refused(pool, command, cause):
    done = pool.run(*command, check=False, preexec_fn=cap, timeout=120)
    assert done.returncode == 1, done.stderr
    assert str(cause) in done.stderr.replace(",", "")
    assert len(done.stderr) < 4000
    assert pool.out("condor_q", "-af", "ClusterId") == ""


SUBMITTED = {
    "jobs": ("queue 1000000000000", MAX_JOBS),
    "jobs of each row": ("queue 600000 in (a b)", MAX_JOBS),
    "a table": ("queue from huge", MAX_FILE_CHARS),
    "a command's table": ("queue from yes |", MAX_FILE_CHARS),
    "an included file": ("include : huge", MAX_FILE_CHARS),
    "includes in a ring": ("include : job.sub", MAX_INCLUDE_DEPTH),
    "includes that multiply": ("include : fan0", MAX_INCLUDES),
    "nested ifs": ("if true\n" * 100_000, MAX_IF_DEPTH),
    "macros in a ring": ("a = $(b)\nb = $(a)\narguments = $(a)", MAX_DEPTH),
    "macros that multiply": (doubling("m{0} = $(m{1})$(m{1})", "arguments = $(m0)"), MAX_SUBSTITUTIONS),
    "a macro that grows": ("a = 12345678\n" + "a = $(a)$(a)\n" * 40, MAX_EXPANDED_CHARS),
    "nested parentheses": ("rank = " + "(" * 20_000 + "1" + ")" * 20_000, MAX_NESTING),
    "many terms": ("rank = " + "1+" * MAX_TOKENS + "1", MAX_TOKENS),
    "a long expression": ("rank = " + "1 + " * MAX_TEXT + "1", MAX_TEXT),
}


@pytest.mark.parametrize(("lines", "limit"), SUBMITTED.values(), ids=SUBMITTED)
def test_a_description_past_a_limit_is_refused(pool, lines, limit):
    ending = "" if lines.startswith("queue") else "queue\n"
    pool.write("job.sub", f"executable = /bin/true\n{lines}\n{ending}")
    assert_refused(pool, ["condor_submit", "job.sub"], limit)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("condor_submit huge", MAX_FILE_CHARS),
        ("condor_submit_dag huge", MAX_FILE_CHARS),
        ("condor_submit_dag self.dag", "itself"),
        ("condor_q -jobads /dev/zero", "not UTF-8"),
        ("condor_q -userlog huge", "not a job event log"),
        ("condor_q -print-format huge", MAX_FILE_CHARS),
        ("roost simulate --machines /dev/zero job.sub", "not UTF-8"),
    ],
)
def test_a_file_past_a_limit_is_refused(pool, command, cause):
    assert_refused(pool, command.split(), cause)


def test_a_costly_evaluation_is_an_error(pool):
    ad = doubling("L{0} = L{1} + L{1}", "L40 = 1").replace("\n", "; ")
    assert pool.out("classad_eval", "-quiet", f"[{ad}]", "L0", preexec_fn=cap).split()[-1] == "error"
