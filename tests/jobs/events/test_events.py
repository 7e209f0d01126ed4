import re
import threading
import time

import htcondor2
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.classads import ClassAd, parse
from roost.config.log_format import LogFormat
from roost.jobs.events import (
    Code,
    JobEvent,
    LogFollower,
    LogReader,
    build,
    follow,
    format_event,
    parse_events,
)
from roost.jobs.events.reader import MAX_EVENT_BYTES

NOW = time.mktime((2027, 3, 1, 10, 30, 5, 0, 0, -1))
HOST = "<127.0.0.1:1883>"
RAN = ClassAd(
    {
        "ClusterId": 12,
        "ProcId": 3,
        "RemoteHost": "slot1_1@node",
        "ExitBySignal": False,
        "ExitCode": 3,
        "RemoteUserCpu": 90061.5,
        "RemoteSysCpu": 2.0,
        "BytesRecvd": 2048.0,
        "ImageSize": 5000,
        "ResidentSetSize": 4700,
        "ProvisionedResources": "Cpus Memory Dongles",
        "CpusProvisioned": 1,
        "RequestCpus": 1,
        "CpusUsage": 0.25,
        "MemoryProvisioned": 256,
        "RequestMemory": 200,
        "MemoryUsage": parse("(ResidentSetSize + 1023) / 1024"),
        "DonglesProvisioned": 1,
        "RequestDongles": 1,
        "AssignedDongles": "d1",
        "HoldReason": "over its memory",
        "HoldReasonCode": 34,
        "ReleaseReason": "by policy",
        "RemoveReason": "via condor_rm (by user ann)",
    }
)
KILLED = ClassAd({"ExitBySignal": True, "ExitSignal": 9}, RAN)
EVICTED = build.evicted(RAN, NOW)
EVENTS = {
    "submitted": build.submitted(RAN, NOW, HOST),
    "node submitted": build.submitted(
        ClassAd({"DAGNodeName": "A", "SubmitEventUserNotes": "hi"}, RAN), NOW, HOST
    ),
    "executing": build.executing(RAN, NOW, HOST, "/scratch/dir_1"),
    "evicted": EVICTED,
    "evicted with a reason": build.evicted(RAN, NOW, "the node drains"),
    "checkpointed": EVICTED._replace(details=EVICTED.details | {"Checkpointed": True}),
    "requeued": build.requeued(RAN, NOW, "OnExitRemove was false"),
    "killed and requeued": build.requeued(KILLED, NOW, "OnExitRemove was false"),
    "terminated": build.terminated(RAN, NOW),
    "killed": build.terminated(KILLED, NOW),
    "dumped core": build.terminated(ClassAd({"JobCoreFileName": "/w/core.12.3"}, KILLED), NOW),
    "terminated in no slot": build.terminated(ClassAd({"ClusterId": 1, "ProcId": 0}), NOW),
    "image size": build.image_size(RAN, NOW),
    "shadow exception": JobEvent(
        7, 12, 3, NOW, {"Message": "the node is gone", "SentBytes": 1.0, "ReceivedBytes": 2.0}
    ),
    "aborted": build.aborted(RAN, NOW),
    "suspended": build.suspended(RAN, NOW, 2),
    "unsuspended": build.unsuspended(RAN, NOW),
    "held": build.held(RAN, NOW),
    "released": build.released(RAN, NOW),
    "disconnected": build.disconnected(RAN, NOW, "no heartbeat", HOST),
    "reconnected": build.reconnected(RAN, NOW, HOST),
    "reconnect failed": build.reconnect_failed(RAN, NOW, "the lease ran out"),
    "input started": build.file_transfer(RAN, NOW, build.INPUT_STARTED, HOST),
    "output finished": build.file_transfer(RAN, NOW, build.OUTPUT_FINISHED),
    "priority changed": build.attribute_update(RAN, NOW, "JobPrio", "0", "5"),
    "ad information": build.ad_information(RAN, build.held(RAN, NOW), ["RemoteHost", "Absent"]),
    "cluster submitted": build.cluster_submitted(12, NOW, HOST),
    "cluster removed": build.cluster_removed(12, NOW, 10, 5, complete=True),
    "post script": build.post_script_terminated(12, 3, NOW, "A", -9),
    "pre skip": build.pre_skip(12, 3, NOW, "A"),
}
each_event = pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)


@each_event
def test_reads_back(event):
    assert list(parse_events(format_event(event))) == [event]


@each_event
def test_survives_msgpack(event):
    assert format_event(JobEvent(*msgspec.msgpack.decode(msgspec.msgpack.encode(event)))) == format_event(
        event
    )


@each_event
def test_htcondor_reads_the_same_details(event, tmp_path):
    path = tmp_path / "job.log"
    path.write_text(format_event(event) * 2)
    first, second = htcondor2.JobEventLog(str(path)).events(0)
    assert (int(first.type), first.cluster, first.proc, first.timestamp) == event[:4]
    assert second.type == first.type
    # What HTCondor's reader also leaves out of its own logs, or gives as an ad.
    skipped = ["Proc", "PriorValue", "ExecuteProps"]
    if event.code == Code.JOB_EVICTED:
        skipped += [name for name in event.details if re.search("Cpus|Memory|Dongles", name)]
    expected = {name: value for name, value in event.attributes().items() if name not in skipped}
    assert {name: first.get(name) for name in expected} == expected


def test_terminated_text():
    assert format_event(EVENTS["terminated"]).splitlines()[:-2] == [
        "005 (012.003.000) 2027-03-01 10:30:05 Job terminated.",
        "\t(1) Normal termination (return value 3)",
        "\t\tUsr 1 01:01:01, Sys 0 00:00:02  -  Run Remote Usage",
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage",
        "\t\tUsr 1 01:01:01, Sys 0 00:00:02  -  Total Remote Usage",
        "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage",
        "\t0  -  Run Bytes Sent By Job",
        "\t2048  -  Run Bytes Received By Job",
        "\t0  -  Total Bytes Sent By Job",
        "\t2048  -  Total Bytes Received By Job",
        "\tPartitionable Resources :    Usage  Request Allocated Assigned",
        "\t   Cpus                 :     0.25        1         1 ",
        '\t   Dongles              :                 1         1 "d1"',
        "\t   Memory (MB)          :     5         200       256 ",
        "",
    ]


HOSTILE = [
    "\n",
    "\r",
    "...",
    "\n...\n",
    "005 (001.000.000) 2027-03-01 10:30:05 Job terminated.",
    "\u2028",
    "{x}",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(HOSTILE) | st.text(max_size=5), min_size=1).map("".join))
def test_users_text_cannot_forge_an_event(text):
    job = ClassAd({"HoldReason": text, "DAGNodeName": text, "Note": text, "AssignedDongles": text}, RAN)
    held = build.held(job, NOW)
    events = [held, build.submitted(job, NOW, HOST), build.terminated(job, NOW)]
    events.append(build.ad_information(job, held, ["Note"]))
    log = "".join(map(format_event, events))
    assert [event.code for event in parse_events(log)] == [event.code for event in events]
    assert log.splitlines().count("...") == len(events)
    assert next(parse_events(log)).details["HoldReasonCode"] == 34


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 900))
def test_a_growing_log_gives_each_event_once(tmp_path_factory, step):
    path = tmp_path_factory.mktemp("log") / "job.log"
    events = list(EVENTS.values())[:10]
    data, reader, seen = "".join(map(format_event, events)).encode(), LogReader(path), []
    with path.open("wb", buffering=0) as log:
        for start in range(0, len(data), step):
            log.write(data[start : start + step])
            seen += reader.read()
    assert seen == events


@pytest.mark.parametrize(
    "stamp", ["2027-03-01 10:30:05", "2027-03-01 10:30:05.123", "2027-03-01T10:30:05", "03/01 10:30:05"]
)
def test_timestamp_forms(stamp):
    (event,) = parse_events(f"011 (001.000.000) {stamp} Job was unsuspended.\n...\n")
    assert time.localtime(event.time)[1:6] == (3, 1, 10, 30, 5)


def test_torn_and_unknown_events():
    torn = format_event(EVENTS["terminated"])[:120] + "\n"
    unknown = "027 (001.000.000) 2027-03-01 10:30:05 Job submitted to grid resource\n    GridJobId: x\n...\n"
    events = list(parse_events(torn + unknown + format_event(EVENTS["held"])))
    assert events == [JobEvent(27, 1, 0, NOW, {}), EVENTS["held"]]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_log_saved_with_other_line_ends(tmp_path, line_end):
    path, events = tmp_path / "job.log", [EVENTS["held"], EVENTS["terminated"]]
    path.write_text("".join(map(format_event, events)), encoding="utf-8-sig", newline=line_end)
    reader = LogReader(path)
    assert list(reader.read()) == events
    with path.open("a") as log:
        log.write(format_event(EVENTS["aborted"]))
    assert list(reader.read()) == [EVENTS["aborted"]]
    assert list(LogReader(path).read()) == [*events, EVENTS["aborted"]]


@pytest.mark.parametrize(
    "content", [b"executable = a.sh\nqueue\n", format_event(EVENTS["held"]).encode("utf-16-le")]
)
def test_a_file_that_is_no_log_is_not_taken_for_an_empty_one(tmp_path, content):
    (path := tmp_path / "job.log").write_bytes(content)
    with pytest.raises(UserError, match="no job event"):
        list(LogReader(path).read())


def test_a_replaced_log_is_read_from_its_start(tmp_path):
    path = tmp_path / "job.log"
    reader = LogReader(path)
    assert list(reader.read()) == []
    path.write_text(format_event(EVENTS["terminated"]))
    assert list(reader.read()) == [EVENTS["terminated"]]
    path.write_text(format_event(EVENTS["held"]))
    assert list(reader.read()) == [EVENTS["held"]]


@pytest.mark.parametrize("text", ["x" * (MAX_EVENT_BYTES + 1), "some\nwords\n"], ids=["endless", "words"])
def test_what_is_no_log_is_refused(tmp_path, text):
    (tmp_path / "other").write_text(text)
    with pytest.raises(UserError, match="other"):
        list(LogReader(tmp_path / "other").read())


@pytest.mark.parametrize("exists", [True, False])
def test_a_follower_is_woken_by_a_write(tmp_path, monkeypatch, exists):
    monkeypatch.setattr(follow, "POLL_S", 3600)
    path = tmp_path / "job.log"
    if exists:
        path.touch()
    with LogFollower(path) as follower:
        assert follower.wait(0.01) == []
        threading.Timer(0.02, path.write_text, [format_event(EVENTS["held"])]).start()
        assert [event.code for event in follower.wait()] == [Code.JOB_HELD]


AD_FORMATS = [LogFormat("xml"), LogFormat("json"), LogFormat("json", utc=True)]


@pytest.mark.parametrize("form", AD_FORMATS, ids=str)
@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_an_event_is_read_back_from_an_ad(event, form):
    (read,) = parse_events(format_event(event, form))
    assert read[:4] == event[:4]
    assert read.details | {"EventTime": ""} == event.details | {"EventTime": ""}


@pytest.mark.parametrize("syntax", ["xml", "json"])
def test_htcondor_reads_events_that_are_ads(tmp_path, syntax):
    events = [EVENTS["held"], EVENTS["terminated"]]
    (tmp_path / "log").write_text("".join(format_event(event, LogFormat(syntax)) for event in events))
    held, terminated = htcondor2.JobEventLog(str(tmp_path / "log")).events(stop_after=0)
    assert (held["HoldReasonCode"], terminated.type, terminated.timestamp) == (34, 5, NOW)


def test_a_growing_log_may_mix_formats_and_hold_a_torn_ad(tmp_path):
    held, reader = EVENTS["held"], LogReader(tmp_path / "log")
    texts = [format_event(held, form) for form in (*AD_FORMATS, LogFormat())]
    read = []
    with open(tmp_path / "log", "w", buffering=1) as log:
        for line in "".join(text[:40] + "\n" + text for text in texts).splitlines(keepends=True):
            log.write(line)
            read += reader.read()
    assert read == [held] * 4


@pytest.mark.parametrize(
    ("options", "stamp"),
    [
        ("utc", "2027-03-01 10:30:05Z"),
        ("UTC, SUB_SECOND", "2027-03-01 10:30:05.250Z"),
        ("JSON !json sub_second LEGACY UTC", "03/01 10:30:05Z"),
        ("legacy !legacy utc", "2027-03-01 10:30:05Z"),
    ],
)
def test_format_options_choose_the_form_of_times(options, stamp):
    event = JobEvent(Code.JOB_UNSUSPENDED, 1, 0, 1803897005.25, {})
    text = format_event(event, LogFormat().with_options(options))
    assert text == f"011 (001.000.000) {stamp} Job was unsuspended.\n...\n"


@pytest.mark.parametrize("date", ["2027-13-01", "0000-01-01"])
def test_an_event_with_a_damaged_date_still_counts(date):
    [event] = parse_events(f"009 (007.000.000) {date} 10:00:00Z Job was aborted.\n...\n")
    assert (event.code, event.cluster, event.time) == (Code.JOB_ABORTED, 7, 0)
