import pytest

from roost.classads import ClassAd, parse
from roost.jobs import file_transfer
from roost.jobs.file_transfer import STDERR, STDOUT, JobPaths, OutputPath, outputs_of, without_secrets
from roost.jobs.spooling import as_submitted, inputs_to_spool, spooled_changes


def job(**attributes):
    return ClassAd({"Iwd": "/w", "Cmd": "/home/run.sh"} | attributes)


@pytest.mark.parametrize(
    ("attributes", "domain", "transfers"),
    [
        ({"ShouldTransferFiles": "YES", "FileSystemDomain": "a"}, "a", True),
        ({"ShouldTransferFiles": "NO", "FileSystemDomain": "a"}, "b", False),
        ({"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "A"}, "a", False),
        ({"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "a"}, "b", True),
        ({"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "a", "SUBMIT_Iwd": "/w"}, "a", True),
        ({"ShouldTransferFiles": "IF_NEEDED"}, "", True),
    ],
)
def test_whether_files_travel(attributes, domain, transfers):
    assert (
        file_transfer.uses_transfer(job(**attributes), ClassAd({"FileSystemDomain": domain}), 0) is transfers
    )


@pytest.mark.parametrize(
    ("path", "flat", "preserved"),
    [
        ("a/b/c", "c", "a/b/c"),
        ("./a//b", "b", "a/b"),
        ("a/b/", "", "a/b"),
        ("/x/y", "y", "y"),
        ("/x/y/", "", ""),
        (".", "", ""),
        ("with space", "with space", "with space"),
        ("https://example.org/d/f.tar?token=a/b", "f.tar", "f.tar"),
    ],
)
def test_names_in_the_sandbox(path, flat, preserved):
    for preserve, name in ((False, flat), (True, preserved)):
        [source] = file_transfer.listed_inputs(
            job(TransferInput=f" {path} ,", PreserveRelativePaths=preserve), 0
        )
        assert (source.path, source.name) == (path, name)


def test_inputs_are_the_list_then_stdin_then_the_executable():
    inputs = file_transfer.inputs_of(
        job(TransferInput="a,file:///b", In="d/in", MaxTransferInputMB=parse("1+1")), 0
    )
    assert [(source.name, source.runnable) for source in inputs.files] == [
        ("a", False),
        ("in", False),
        ("run.sh", True),
    ]
    assert [source.name for source in inputs.urls] == ["b"]
    assert inputs.limit_bytes == 2 << 20


@pytest.mark.parametrize(
    ("attributes", "sandbox", "layout"),
    [
        (
            {"In": "d/i", "Out": "o", "Err": "e"},
            "/s",
            ("/s", "/s/run.sh", "/s/i", f"/s/{STDOUT}", f"/s/{STDERR}"),
        ),
        (
            {"Out": "o", "Err": "/w/./o"},
            "/s",
            ("/s", "/s/run.sh", "/dev/null", f"/s/{STDOUT}", f"/s/{STDOUT}"),
        ),
        (
            {"TransferExecutable": False, "Out": "/n/o", "TransferOut": False},
            "/s",
            ("/s", "/home/run.sh", "/dev/null", "/n/o", "/dev/null"),
        ),
        ({"In": "i", "Out": "d/o"}, None, ("/w", "/home/run.sh", "/w/i", "/w/d/o", "/dev/null")),
        ({"RemoteIwd": "/r", "Out": "o"}, None, ("/r", "/home/run.sh", "/dev/null", "/w/o", "/dev/null")),
    ],
)
def test_where_the_process_starts(attributes, sandbox, layout):
    assert file_transfer.job_paths_of(job(**attributes), 0, sandbox) == JobPaths(*layout)


PLACES = {
    "automatic": ({}, "a", OutputPath("/w", "a")),
    "automatic is only the top": ({}, "d/a", None),
    "stdout": ({"Out": "logs/o"}, STDOUT, OutputPath("/w/logs/o")),
    "stdout remapped": ({"Out": "o", "TransferOutputRemaps": "o=/x/o"}, STDOUT, OutputPath("/x/o")),
    "listed": ({"TransferOutput": "d/a"}, "a", OutputPath("/w/a")),
    "not listed": ({"TransferOutput": "a"}, ".bashrc", None),
    "nothing listed": ({"TransferOutput": ""}, "a", None),
    "in a listed folder": ({"TransferOutput": "d"}, "d/e/f", OutputPath("/w/d", "e/f")),
    "a folder's contents": ({"TransferOutput": "d/"}, "e/f", OutputPath("/w", "e/f")),
    "preserved": ({"TransferOutput": "d/a", "PreserveRelativePaths": True}, "d/a", OutputPath("/w/d/a")),
    "beside a preserved one": ({"TransferOutput": "d/a", "PreserveRelativePaths": True}, "d/b", None),
    "remapped folder": (
        {"TransferOutput": "d", "TransferOutputRemaps": "d=x/y"},
        "d/f",
        OutputPath("/w/x/y", "f"),
    ),
    "a remap alone sends nothing": ({"TransferOutput": "a", "TransferOutputRemaps": "b=c"}, "b", None),
    "output_directory": (
        {"OutputDirectory": "out", "TransferOutputRemaps": "a=b"},
        "a",
        OutputPath("/w/out/b"),
    ),
}


@pytest.mark.parametrize(("attributes", "name", "place"), PLACES.values(), ids=PLACES)
def test_where_an_output_lands(attributes, name, place):
    assert file_transfer.output_destinations_of(job(**attributes), 0).place(name) == place


def test_remaps():
    text = r" a = b ; junk; c\;d = e\=f=g ;a=later;"
    assert file_transfer.parse_remaps(text) == {"a": "b", "c;d": "e=f=g"}


def test_a_remap_of_many_backslashes_stalls_nothing():
    assert file_transfer.parse_remaps("\\" * 100_000 + "; a = b") == {"a": "b"}


def test_outputs_bound_for_urls():
    plan = file_transfer.outputs_of(
        job(Out="o", OutputDestination="file:///d/", TransferOutputRemaps="r=http://h/x"), 0
    )
    urls = [plan.url_for(name) for name in ("a b", "r", "r/s", STDOUT)]
    assert urls == ["file:///d/a%20b", "http://h/x", "http://h/x/s", ""]


def test_a_spooled_job_reads_the_spool_and_remembers_its_own_paths():
    submitted = job(
        TransferInput="d/a,e/,http://h/u",
        Out="logs/o",
        Err="logs/o",
        UserLog="/w/j.log",
        TransferOutputRemaps="a=b;c=http://h/c",
    )
    assert [source.name for source in inputs_to_spool(submitted, 0).files] == [
        "a",
        "_condor_input1",
        "run.sh",
    ]
    spooled = ClassAd(spooled_changes(submitted, 0, "/spool"), parent=submitted)
    assert {name: spooled[name] for name in submitted} == {
        "Iwd": "/spool",
        "Cmd": "run.sh",
        "TransferInput": "a,_condor_input1/,http://h/u",
        "Out": STDOUT,
        "Err": STDOUT,
        "UserLog": "/spool/j.log",
        "TransferOutputRemaps": "c=http://h/c",
    }
    assert as_submitted(spooled).project(submitted.keys()) == submitted


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@host:8/a/b?key=secret#secret", "https://host:8/a/b"),
        ("https://secret@[::1]:8/a?to=me@host&key=secret", "https://[::1]:8/a"),
        ("https://me:se@cr/et@host/a", "https://host/a"),
        ("https://me:secret?@host/a", "https://..."),
        ("file:///a/b", "file:///a/b"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert without_secrets(url) == shown


def test_a_name_is_added_to_a_destination_ahead_of_its_query():
    plan = outputs_of(ClassAd({"OutputDestination": "https://host/d/?key=1"}), 0)
    assert plan.url_for("e/é") == "https://host/d/e/%C3%A9?key=1"
