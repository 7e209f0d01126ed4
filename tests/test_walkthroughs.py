"""The tutorial, the how-to pages and Troubleshooting run as they stand, and print what they show.

Each page starts in an empty folder, with no pool. A block whose lead-in ends with "as `NAME`:" is saved
under that name. In a `console` block each `$` line is run. If output is shown it must match, with `...`
for any text and any run of blanks for any other. If none is shown the command must succeed.
"""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
CANDIDATES = [DOCS / "tutorial.md", DOCS / "troubleshooting.md", *sorted(DOCS.glob("how-to/*.md"))]
PAGES = [page for page in CANDIDATES if "```console" in page.read_text()]
BLOCK = re.compile(r"(?s)(?:\bas\s`([^`\n]+)`:\n\n)?```(\w*)\n(.*?)```")
COMMAND = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)")
# These only read, so they are repeated until the pool has caught up, as a reader would repeat them.
QUERIES = ("condor_q ", "condor_history ", "roost why ", "roost queues")


def matches(shown, printed):
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


def check_command(pool, command, shown):
    def run():
        return pool.run("bash", "-c", f"exec 2>&1; {command}", check=not shown, input="").stdout

    if command.startswith(("eval ", "unset ")):  # Later commands must see the pool that these select.
        pool.env["CONDOR_CONFIG"] = pool.out("bash", "-ec", f'{command}; echo "$CONDOR_CONFIG"')
        if not pool.env["CONDOR_CONFIG"]:
            del pool.env["CONDOR_CONFIG"]
    elif shown and command.startswith(QUERIES):
        pool.wait_for(lambda: matches(shown, run()), f"`{command}` to print:\n{shown}not:\n{run()}")
    else:
        printed = run()
        assert "Traceback" not in printed
        assert not shown or matches(shown, printed), f"$ {command}\n{printed}"


@pytest.fixture
def pool(start_pool):
    pool = start_pool(up=False)
    del pool.env["CONDOR_CONFIG"]
    return pool


def follow(page, pool):
    own_folder = re.search(r"(?m)^\$ roost up .*--dir (\S+)", page.read_text())
    pool.dir = pool.work / own_folder[1] if own_folder else Path(pool.env["XDG_STATE_HOME"], "roost/pool")
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            (pool.work / name).parent.mkdir(exist_ok=True)
            (pool.work / name).write_text(text)
        elif language == "console":
            for command, shown in COMMAND.findall(text):
                check_command(pool, command, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs_as_written(page, pool):
    follow(page, pool)


def test_the_tutorial_runs_after_the_job_of_the_install_page(pool):
    follow(DOCS / "how-to/install.md", pool)
    follow(DOCS / "tutorial.md", pool)


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("up in ..., with  2\n", "up in /a/b, with 2\n", True),
        ("a\n...\n", "a\n", True),
        ("5050\n", "5051\n", False),
        ("done\n", "done\nERROR\n", False),
        ("1.0\n", "100\n", False),
    ],
)
def test_shown_output_is_compared(shown, printed, same):
    assert matches(shown, printed) is same
