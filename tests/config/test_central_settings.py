"""Which of the central machine's settings a node takes."""

import pytest

from roost.base.errors import UserError
from roost.config import Config, load
from roost.config.central_settings import read_central, write_received
from roost.config.loading import received_path

TRUST = "TRUST_CENTRAL_SETTINGS = true"
CRON = "STARTD_CRON_X_EXECUTABLE"
CASES = {
    "policy is taken": ("START = false", "", "START", "false", False),
    "the node's own file wins": ("START = false", "START = 1 > 0", "START", "1 > 0", False),
    "the node can extend it": ("START = a", "START = $(START) && b", "START", "a && b", False),
    "an attribute is taken": ("Room = 7\nSTARTD_ATTRS = Room", "", "Room", "7", False),
    "the node's own macro wins": ("Room = 7", "Room = 8", "Room", "8", False),
    "macros expand on the node": ("MEMORY = $(Half)", "Half = 9", "MEMORY", "9", False),
    "a program is withheld": (f"{CRON} = /bin/id", "", CRON, None, True),
    "so is an inventory": (
        "MACHINE_RESOURCE_INVENTORY_A = id",
        "",
        "MACHINE_RESOURCE_INVENTORY_A",
        None,
        True,
    ),
    "so is a job's account": ("SLOT1_USER = ada", "", "SLOT1_USER", None, True),
    "so is the domain that chooses it": ('SLOT1_UidDomain = "x"', "", "SLOT1_UidDomain", None, True),
    "so is a macro in the node's program": ("Lab = /tmp", f"{CRON} = $(Lab:/opt)/x", CRON, "/opt/x", True),
    "so is the node's environment": ("Where = $ENV(PATH)", "", "Where", None, True),
    "the centre cannot grant itself trust": (f"{TRUST}\n{CRON} = /bin/id", "", CRON, None, True),
    "nor steer what the node reads": ("Go = 1", f"if defined Go\n{CRON} = /x\nendif", CRON, None, False),
    "an owner can trust it": (f"{CRON} = /bin/id", TRUST, CRON, "/bin/id", False),
    "the centre trusts itself": (f"{CRON} = /bin/id", "DAEMON_LIST = COLLECTOR", CRON, "/bin/id", False),
}


def central(folder, text):
    (folder / "all-nodes.conf").write_text(text + "\n")
    return read_central(Config.from_text(f"LOCAL_DIR = {folder}"))


@pytest.mark.parametrize(("sent", "own", "name", "value", "warns"), CASES.values(), ids=CASES)
def test_what_a_node_takes(tmp_path, sent, own, name, value, warns):
    (path := tmp_path / "condor_config").write_text(own + "\n")
    write_received(received_path(str(path), None), central(tmp_path, sent)[0])
    config = load(path, "STARTD")
    assert (config.text(name), bool(config.warnings)) == (value, warns)
    assert load(path, "SCHEDD").central == []


@pytest.mark.parametrize("line", ["START = (", "NUM_SLOTS_TYPE_1 = many", "STARTD.START = false", "what"])
def test_the_centre_refuses_a_mistake_by_its_line(tmp_path, line):
    with pytest.raises(UserError, match=r"all-nodes\.conf:2"):
        central(tmp_path, f"# Policy\n{line}")


def test_the_centre_warns_of_a_misspelt_name(tmp_path):
    assert "Did you mean RESERVED_MEMORY?" in central(tmp_path, "RESERVED_MEMROY = 5")[1][0]
