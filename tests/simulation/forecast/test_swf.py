"""`roost simulate` on traces in the Standard Workload Format."""

import gzip
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from roost.base.errors import UserError
from roost.simulation.forecast.swf import read_swf
from roost.tools.roost.commands.simulate import run

TRACE = """\
; Computer: a small cluster
; UnixStartTime: 1700000000
; MaxProcs: 4

1  10 -1 100  4 -1 -1 -1 -1  -1 1  7 1 -1 2 -1 -1 -1
2  20 90  50 -1 -1 -1  2 60 512 0  8 1 -1 1 -1 -1 -1 ; failed
3  30 -1  -1  1 -1 -1 -1 -1  -1 5  8 1 -1 1 -1 -1 -1
4 200 10  10  1 9.5 -1 1 -1  -1 1 -1 1 -1 1 -1 -1 -1 site's own
"""
STARTS = ["1 user7 0.00 100.00 exit 0", "2 user8 100.00 150.00 exit 1", "4 unknown 190.00 200.00 exit 0"]


@pytest.fixture(autouse=True)
def folder(workspace):
    workspace.pool(cores=4)


def line(number=1, submit=0, run=10, cores=1, memory=-1, status=1, queue=-1):
    return f"{number} {submit} -1 {run} {cores} -1 -1 -1 -1 {memory} {status} 1 1 -1 {queue} -1 -1 -1\n"


def starts(workspace):
    keys = ("job", "user", "began_s", "ended_s", "ending")
    return [" ".join(start[key] for key in keys) for start in workspace.starts]


SAVED = {
    "plain.swf": TRACE.encode(),
    "no-suffix": TRACE.encode(),
    "trace.swf.gz": gzip.compress(TRACE.encode()),
    "compressed": gzip.compress(TRACE.replace("\n", "\r\n").encode()),
    "windows": TRACE.replace("\n", "\r\n").replace(" 100 ", "\u00a0100\t").encode("utf-8-sig"),
    "latin-1.swf": f"; Acknowledge: Åke\n{TRACE}".encode("latin-1"),
    "unsorted.swf": "".join(reversed(TRACE.splitlines(keepends=True))).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_trace_is_played_however_it_was_saved(workspace, name):
    Path(name).write_bytes(SAVED[name])
    figures = workspace.figures(name)
    assert starts(workspace) == STARTS
    assert (figures["failed"], figures["use"]) == (1, 0.6375)
    assert figures["recorded"] == [
        {"source": name, "cores": 4, "makespan_s": 210, "use": 0.6071, "mean_wait_s": 50}
    ]
    assert "never ran there are left out: 1" in workspace.warnings


def test_the_header_dates_the_simulation_and_the_report_has_the_recorded_figures(workspace):
    assert run(["--config", "pool", workspace.write("t.swf", TRACE), "--report", "page.html"]) == 0
    text = workspace.capsys.readouterr().out
    assert "from Tue 2023-11-14 22:13" in text
    for report in (text, Path("page.html").read_text()):
        assert "t.swf records a makespan of 3 min 30 s, 61% use of 4 cores, a mean wait of 50 s." in report


def test_a_trace_with_no_header_begins_with_its_first_job(workspace):
    workspace.write("t", line(1, 1_356_996_147) + line(2, 1_356_996_247))
    assert run(["--config", "pool", "--json", "t"]) == 0
    figures = json.loads(workspace.capsys.readouterr().out)
    assert (figures["makespan_s"], figures["recorded"][0]["use"]) == (110, None)


CASES = {
    "memory is for each processor": (
        "",
        line(1, cores=2, memory=1536 << 10) + line(2, memory=2 << 20),
        2,
        20,
    ),
    "a job too wide never runs": ("", line(1, cores=5) + line(2), 1, 10),
    "the runs of a preempted job add up": ("", line(status=2) + line(run=5, status=3), 1, 15),
    "a summary line stands for the runs": ("", line(run=15) + line(status=2) + line(run=5, status=3), 1, 15),
    "policy can read the queue": ("START = TARGET.SwfQueue == 2", line(1, queue=1) + line(2, queue=2), 1, 10),
}


@pytest.mark.parametrize(("settings", "text", "completed", "makespan_s"), CASES.values(), ids=CASES)
def test_what_the_fields_mean(workspace, settings, text, completed, makespan_s):
    workspace.pool(settings, cores=4)
    figures = workspace.figures(workspace.write("t.swf", text))
    assert (figures["completed"], figures["makespan_s"]) == (completed, makespan_s)


BAD = {
    "t.swf:2: this line has 3 of the 18 fields": b"; Note\n1 2 3\n",
    "t.swf:2: field 4, the run time, is 'long'": (line() + line(run="long")).encode(),
    "t.swf:1: field 5, the allocated processors, is 'nan'": line(cores="nan").encode(),
    "t.swf:1: field 4, the run time, is '1e10'": line(run="1e10").encode(),
    "job 2 is submitted over ten years after job 1": (line() + line(2, 10**10)).encode(),
    "t.swf: job 1 is submitted after the year 8999": b"; UnixStartTime: 9\n" + line(1, 10**14).encode(),
    "t.swf has no job with": b"; MaxProcs: 4\n" + line(run=-1).encode(),
    "t.swf:1: this is not a line of UTF-8 text": TRACE.encode("utf-16"),
    "Cannot read t.swf: Compressed file ended": gzip.compress(TRACE.encode())[:-20],
}


@pytest.mark.parametrize("problem", BAD)
def test_a_bad_trace_is_refused(workspace, problem):
    Path("t.swf").write_bytes(BAD[problem])
    with pytest.raises(UserError, match=problem):
        workspace.printed("t.swf")


def test_a_damaged_trace_is_read_or_refused():
    chance = random.Random(0)
    for _ in range(300):
        data = bytearray(SAVED[chance.choice(["plain.swf", "compressed"])])
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b"0189-.e; \n\xff")
        Path("t.swf").write_bytes(data)
        with suppress(UserError):
            trace = read_swf("t.swf")
            assert trace.figures().makespan_s >= 0
            assert min(batch.after_s for batch in trace.batches(trace.began or 0, 0)) == 0
