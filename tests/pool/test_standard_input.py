"""The ways to pipe a description, or its items, to condor_submit."""

import pytest

HELD = "executable = /bin/true\nhold = true\narguments = $(x:none)\n"
WAYS = {
    "": (HELD + "queue", "none"),
    "-": (HELD + "queue", "none"),
    "-file -": (HELD + "queue", "none"),
    "/dev/stdin": (HELD + "queue", "none"),
    "x=a": (HELD + "queue", "a"),
    "-batch-name rows": (HELD + "queue x from -\na\nb\n", "a b"),
    "-queue 2": (HELD, "none none"),
    "-queue x in a,b": (HELD, "a b"),
    "-append queue": (HELD, "none"),
    "-batch-name b -queue 1": (HELD, "none"),
    "- x=a -queue 1": (HELD, "a"),
    "held.sub -queue x from -": ("a\nb\n", "a b"),
    "executable=/bin/true hold=true arguments=a -queue 1": ("This is not read.", "a"),
    "-a executable=/bin/true -a hold=true -a arguments=$(x) -queue x from -": ("a\nb\n", "a b"),
}


@pytest.fixture(scope="module")
def pool(start_module_pool):
    return start_module_pool()


@pytest.mark.parametrize("line", WAYS)
def test_what_is_piped_in(pool, line):
    text, expected = WAYS[line]
    pool.write("held.sub", HELD)
    cluster = pool.out("condor_submit", "-terse", *line.split(), input=text).partition(".")[0]
    assert pool.query(cluster, "Args ?: Arguments").split() == expected.split()
