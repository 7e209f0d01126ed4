"""Reports on files that `condor_history -long` wrote: figures, advice, and users' text in each format."""

import csv
from datetime import UTC, datetime

import pytest

from roost.base import text
from roost.client import Client, UserError
from roost.client.reports.formats import as_csv
from roost.client.reports.sources import FileSource
from roost.client.reports.usage import make_report
from roost.client.reports.usage_page import as_html
from roost.jobs.times import read_past_time

NOON = 1_800_014_400  # Friday 2027-01-15, in UTC.
JOB = {
    "ClusterId": 7,
    "Owner": '"ada"',
    "Cmd": '"/w/fit"',
    "JobStatus": 4,
    "ExitCode": 0,
    "QDate": NOON - 4000,
    "JobStartDate": NOON - 3600,
    "CompletionDate": NOON,
    "RemoteWallClockTime": 3600,
    "RequestCpus": 4,
    "RemoteUserCpu": 3600,
    "RequestMemory": 8192,
    "RequestDisk": 2**20,
    "ResidentSetSize": 1000 * 1024,
    "MemoryUsage": "((ResidentSetSize + 1023) / 1024)",
    "DiskUsage": 102_400,
    "LastRemoteHost": '"slot1_2@a.lab"',
}
OUTGROWN = {"JobStatus": 3, "CompletionDate": 0, "LastHoldReasonCode": 34, "LastHoldReasonSubCode": 102}


@pytest.fixture
def dump(tmp_path):
    def write(*jobs, between="\n", encode=str.encode):
        ads = ("".join(f"{name} = {value}\n" for name, value in (JOB | job).items()) for job in jobs)
        (path := tmp_path / "history").write_bytes(encode(between.join(ads)))
        return path

    return write


def report_on(path, *clusters, **options):
    return Client().report(clusters or None, history=path, **options)


def test_figures(dump):
    killed = {"ExitBySignal": "true", "RequestGpus": 2, "ResidentSetSize": 2000 * 1024}
    never_ran = {"JobStatus": 3, "CompletionDate": 0, "JobStartDate": "undefined", "RemoteWallClockTime": 0}
    total = report_on(dump({}, killed, never_ran)).total
    assert (total.jobs, total.succeeded, total.failed, total.removed, total.mean_wait_s) == (3, 1, 1, 1, 400)
    assert (total.core_hours, total.gpu_hours, total.cores_requested, total.cores_used) == (8, 2, 4, 1)
    assert (total.memory_requested_mib, total.memory_used_mib, total.memory_peak_mib) == (8192, 1500, 2000)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, {("ada",): 1, ("bob",): 1}),
        ({"by": "group"}, {("",): 1, ("physics.hep",): 1}),
        ({"by": "node"}, {("a.lab",): 2}),
        ({"by": "queue"}, {("",): 1, ("night",): 1}),
        ({"by": "batch"}, {("ID: 7", "ada"): 1, ("ID: 8", "bob"): 1}),
        ({"users": ["bob@lab"]}, {("bob",): 1}),
        ({"since": "2027-01-15 12:10 utc"}, {("ada",): 1}),
    ],
)
def test_rows(dump, options, rows):
    bobs = {"ClusterId": 8, "Owner": '"bob"', "AccountingGroup": '"physics.hep.bob"', "BatchQueue": '"night"'}
    report = report_on(dump({}, bobs | {"CompletionDate": NOON - 1}), **options)
    assert {names: usage.jobs for names, usage in report.rows.items()} == rows


@pytest.mark.parametrize(
    ("other", "cores", "memory", "note"),
    [
        ({}, 1, "1280 MB", ""),
        ({"ResidentSetSize": 20_000 * 1024, "RemoteUserCpu": 14_000}, 4, "24 GB", ""),
        (OUTGROWN, 1, "16 GB", "A job was stopped at its 8 GB of memory"),
        ({"JobStatus": 5, "HoldReasonCode": 21, "HoldReasonSubCode": 102}, 1, "16 GB", "A job was stopped"),
        (OUTGROWN | {"JobStatus": 4}, 1, "1280 MB", ""),
    ],
)
def test_a_batch_ends_with_requests_that_fit_every_job(dump, other, cores, memory, note):
    report = report_on(dump({}, other))
    lines = [f"request_cpus = {cores}", f"request_memory = {memory}", "request_disk = 120 MB"]
    assert str(report).splitlines()[-3:] == lines
    assert [each[: len(note)] for each in report.advice[0].notes] == [note] * bool(note)


def test_each_program_of_a_dag_has_its_own_advice_and_one_that_never_ran_has_none(dump):
    nodes = [{"ClusterId": 8}, {"ClusterId": 9, "Cmd": '"plot"'}]
    nodes.append({"ClusterId": 10, "Cmd": '"late"', "JobStartDate": 0, "RemoteWallClockTime": 0})
    report = report_on(dump({"JobUniverse": 7}, *(node | {"DAGManJobId": 7} for node in nodes)), 7)
    assert ([each.program for each in report.advice], report.total.core_hours) == (["fit", "plot"], 8)


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2", "@SUM(A1)", " =x", "\t=x", "a;=x", "\uff1d1"])
def test_no_cell_of_the_csv_is_a_formula(dump, name):
    _, row = as_csv(report_on(dump({"JobBatchName": f'"{name}"'}), by="batch")).splitlines()
    for separator in ",;":
        cells = next(csv.reader([row], delimiter=separator))
        assert not any(cell.strip().startswith(tuple("=+-@\uff1d")) for cell in cells)


@pytest.mark.parametrize("others", [[], [{"ClusterId": 8}]])
def test_users_text_stays_text(dump, others):
    hostile = dict.fromkeys(("Owner", "JobBatchName", "Cmd"), '"<script>\x1b[2J"')
    source = FileSource([str(dump(hostile, *others))])
    report = make_report(source, [], "batch", [], None)
    assert "\x1b" not in str(report)
    assert "<svg" in (page := as_html(report, source))
    assert "<script" not in page


@pytest.mark.parametrize("between", ["\n", "*** Offset = 0 ClusterId = 7\n"])
def test_a_file_is_read_in_parts_however_it_was_saved(dump, monkeypatch, between):
    monkeypatch.setattr(text, "BLOCK_CHARS", 97)
    jobs = [{"GlobalJobId": f'"s#7.{proc}"'} for proc in (0, 1, 2, 1)]
    saved = dump(*jobs, between=between, encode=lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert report_on(saved).total.jobs == 3
    with pytest.raises(UserError, match=rf"line {3 * (len(JOB) + 1)},"):
        report_on(dump({}, {}, {"Broken": "1 +"}, between=between))


@pytest.mark.parametrize(
    ("since", "meant"),
    [
        *[("2027-01-01", "2027-01-01"), ("today", "2027-01-15"), ("yesterday", "2027-01-14")],
        *[
            ("monday", "2027-01-11"),
            ("friday", "2027-01-15"),
            ("1 Dec", "2026-12-01"),
            ("1 Jan", "2027-01-01"),
        ],
        *[("9:00", "2027-01-15 09:00"), ("13:00", "2027-01-14 13:00")],
        *[("30d", "2026-12-16 12:00"), ("2 hours ago", "2027-01-15 10:00")],
    ],
)
def test_since_looks_back(since, meant):
    assert read_past_time(since, NOON, UTC) == datetime.fromisoformat(meant).replace(tzinfo=UTC).timestamp()
