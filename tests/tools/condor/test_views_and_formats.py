"""Each view of the query commands with each output format. The rows are those that HTCondor prints."""

import pytest

from roost.classads import ClassAd
from roost.classads.formats import format_ads, read_ads
from roost.tools.condor import condor_history, condor_q, condor_status

JOBS = [
    ClassAd(
        {"Mark": cluster, "ClusterId": cluster, "ProcId": 0, "JobStatus": status, "JobUniverse": universe}
    )
    for cluster, status, universe in [(1, 1, 5), (2, 2, 5), (3, 5, 5), (4, 2, 7), (5, 1, 5)]
]
JOBS[4]["JobMaterializeNextProcId"] = 1
SLOTS = [
    ClassAd({"Mark": 1, "Name": "slot1@a", "State": "Unclaimed", "Cpus": 1, "PartitionableSlot": True}),
    ClassAd({"Mark": 2, "Name": "slot1_1@a", "State": "Claimed", "Cpus": 1, "DynamicSlot": True}),
]
SOURCES = {
    "q": (condor_q, "-jobads", JOBS),
    "history": (condor_history, "-file", JOBS),
    "status": (condor_status, "-ads", SLOTS),
}
FORMATS = ["-af {0}", "-format %d; {0}", "-long", "-long:new", "-json", "-jsonl", "-xml"]
VIEWS = {
    **dict.fromkeys(("q", "q -batch", "q -nobatch", "q -dag", "q -io"), ("Mark", [1, 2, 3, 4, 5])),
    "q -hold": ("Mark", [3]),
    "q -hold-codes": ("Mark", [3]),
    "q -run": ("Mark", [2, 4]),
    "q -idle": ("Mark", [1, 5]),
    "q -factory": ("Mark", [5]),
    "q -totals": ("Jobs", [4]),
    "q -totals -run": ("SchedulerRunning", [1]),
    "q -totals -idle": ("Idle", [2]),
    "q -hold -totals": ("Jobs", [1]),
    "q -totals 99": ("Jobs", [0]),
    "q -totals 1": ("AllusersHeld", [1]),
    "history": ("Mark", [5, 4, 3, 2, 1]),
    "history -forwards -limit 2": ("Mark", [1, 2]),
    "history 99": ("Mark", []),
    **dict.fromkeys(("status", "status -server", "status -state"), ("Mark", [1, 2])),
    "status -avail": ("Mark", [1]),
    "status -claimed": ("Mark", [2]),
    "status -compact": ("Mark", [1]),
}


@pytest.fixture
def output(tmp_path, capsys):
    def run(line):
        name, *arguments = line.split()
        tool, flag, ads = SOURCES[name]
        (tmp_path / "ads").write_text("".join(format_ads(ads)))
        assert tool.run([flag, str(tmp_path / "ads"), *arguments]) == 0
        return capsys.readouterr().out

    return run


def values(text, style, attribute):
    if attribute in style.format(attribute):
        return list(map(int, text.replace(";", " ").split()))
    return [ad[attribute] for ad in read_ads(text)]


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_selects_and_a_format_prints(output, view, style):
    attribute, expected = VIEWS[view]
    assert values(output(f"{view} {style.format(attribute)}"), style, attribute) == expected


@pytest.mark.parametrize("style", FORMATS)
def test_status_total_hides_whole_ads_but_not_fields(output, style):
    expected = [1, 2] if "{0}" in style else []
    assert values(output(f"status -total {style.format('Mark')}"), style, "Mark") == expected


TOTALS = {
    "-format %d Jobs": "4\n",
    r"-format \303\251\xc3\xa9\t\351\101%d Jobs": "éé\t\ufffdA4\n",
    "-af Jobs Idle Running Held MyType": "4 2 1 1 Summary\n\n",
    "-af:h Jobs Idle": "Jobs Idle\n4    2   \n\n",
}


@pytest.mark.parametrize(("flags", "expected"), TOTALS.items(), ids=TOTALS)
def test_the_text_of_totals(output, flags, expected):
    assert output(f"q -totals {flags}") == expected
