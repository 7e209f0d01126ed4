import pytest
from startd_harness import node_config

from roost.base.errors import UserError
from roost.daemons.startd.node.cron import CronOutput, cron_jobs

PROBE = "use FEATURE: StartdCronPeriodic(probe, 5m, /opt/probe)\n"


def published(settings, text):
    found = []
    output = CronOutput(cron_jobs(node_config(PROBE + settings))["probe"], found.append)
    for line in text.splitlines(keepends=True):
        output.add(line)
    output.end()
    return [(each.source, each.attributes.to_wire(), each.slot_ids) for each in found]


OUTPUTS = {
    "one ad": ("", 'Ok = true\r\nRoom="a=b"\n', [("probe ", {"Ok": True, "Room": "a=b"}, ())]),
    "bad lines are skipped": (
        "",
        "# Ok = 1\nwords\nA b = 1\nBad = (\nHeat = 2",
        [("probe ", {"Heat": 2}, ())],
    ),
    "a prefix and slots": (
        "STARTD_CRON_probe_PREFIX = My\nSTARTD_CRON_probe_SLOTS = 2",
        "Heat = 1",
        [("probe ", {"MyHeat": 1}, (2,))],
    ),
    "several ads": (
        "",
        "Heat = 1\n- update:true\nSlotID = 3\nHeat = 2\n- third\n",
        [("probe ", {"Heat": 1}, ()), ("probe third", {"Heat": 2}, (3,))],
    ),
    "silence changes nothing": ("", "", []),
}


@pytest.mark.parametrize(("settings", "text", "expected"), OUTPUTS.values(), ids=OUTPUTS)
def test_output(settings, text, expected):
    assert published(settings, text) == expected


def test_settings():
    job = cron_jobs(
        node_config(PROBE + "STARTD_CRON_probe_ARGS = \"-v 'a b'\"\nSTARTD_CRON_probe_ENV = A=1")
    )["probe"]
    assert (job.argv, job.period_s, job.environment["A"]) == (["/opt/probe", "-v", "a b"], 300, "1")


@pytest.mark.parametrize("setting", ["EXECUTABLE =", "PERIOD = soon", "PERIOD =", "SLOTS = all", 'ARGS = "a'])
def test_a_mistake_is_named(setting):
    with pytest.raises(UserError, match=f"STARTD_CRON_probe_{setting.split()[0]}"):
        cron_jobs(node_config(f"{PROBE}STARTD_CRON_probe_{setting}"))
