"""The collector's memory of nodes that are down."""

import pytest
from negotiator_harness import MONDAY_NOON, USER

from roost.config import Config
from roost.daemons.collector.core import Collector
from roost.daemons.collector.known_nodes import RETURN_TIMEOUT_S, NodesConfigured, SaveNode
from roost.daemons.collector.node_store import NodeStore
from roost.protocol.addresses import Role, address
from roost.protocol.core import Connected, Heard, Lost, Now, Received
from roost.protocol.messages.administration import ForgetNodes
from roost.protocol.messages.matchmaking import Advertise
from roost.protocol.messages.requests import QueryAds

ASH = address(Role.NODE, "ash")
SLOTS = {"slot1@ash": {"Name": "slot1@ash"}, "slot1_1@ash": {"Name": "slot1_1@ash", "DynamicSlot": True}}
JOINS = [Connected(ASH), Received(ASH, Advertise({"MyType": "Machine", "Machine": "ash"}, SLOTS))]
LEAVES = [Lost(ASH)]
FORGET = [Received(USER, ForgetNodes(["ash"]))]


class Rig:
    """A collector with a real store. Each step comes ten seconds after the last."""

    def __init__(self, folder, settings=""):
        self.store, self.config, self.elapsed = NodeStore(str(folder)), Config.from_text(settings), 0
        self.restart()

    def restart(self):
        self.core = Collector(self.config, 0.0, self.store.load())
        self.core.step([], Now(MONDAY_NOON + self.elapsed, self.elapsed))

    def step(self, events):
        self.elapsed += 10
        actions = self.core.step(events, Now(MONDAY_NOON + self.elapsed, self.elapsed))
        for action in actions:
            if isinstance(action, SaveNode):
                self.store.save(action)
        return actions

    def down(self, constraint="Absent"):
        ads = self.step([Received(USER, QueryAds(constraint=constraint))])[-1].message.ads
        return {ad["Name"]: ad["LastHeardFrom"] - MONDAY_NOON for ad in ads}


STORIES = {
    "a node that is up is not down": ("", [JOINS], None),
    "one that leaves is down": ("", [JOINS, LEAVES], 20),
    "a silent one is down since it was last heard": ("", [JOINS, [Heard(ASH, 13, 0)], LEAVES], 13),
    "one that returns is up": ("", [JOINS, LEAVES, JOINS], None),
    "it can be forgotten": ("", [JOINS, LEAVES, FORGET], None),
    "a revoked one is not kept when its session ends": ("", [JOINS, FORGET, LEAVES], None),
    "a forgotten one that returns is known again": ("", [JOINS, LEAVES, FORGET, JOINS, LEAVES], 50),
    "only an administrator forgets": ("SHARED_POOL = true", [JOINS, LEAVES, FORGET], 20),
    "one that is no longer configured is gone": ("", [JOINS, LEAVES, [NodesConfigured({"elm"})]], None),
    "it expires": ("ABSENT_EXPIRE_ADS_AFTER = 15", [JOINS, LEAVES, []], None),
    "some are never kept": ('ABSENT_REQUIREMENTS = Machine != "ash"', [JOINS, LEAVES], None),
}


@pytest.mark.parametrize(("settings", "steps", "since"), STORIES.values(), ids=STORIES)
def test_who_is_down(tmp_path, settings, steps, since):
    rig = Rig(tmp_path, settings)
    for events in steps:
        rig.step(events)
    assert rig.down() == ({} if since is None else {"slot1@ash": since})


def test_only_a_query_that_names_absent_sees_it_and_a_restart_keeps_it(tmp_path):
    rig = Rig(tmp_path)
    rig.step(JOINS)
    rig.step(LEAVES)
    rig.restart()
    assert (rig.down(), rig.down("true")) == ({"slot1@ash": 20}, {})


def test_a_node_that_left_unseen_is_down_since_the_first_restart(tmp_path):
    rig = Rig(tmp_path)
    rig.step(JOINS)
    rig.restart()
    rig.elapsed += RETURN_TIMEOUT_S
    rig.step([])
    rig.restart()
    assert rig.down() == {"slot1@ash": 10}


def test_a_damaged_record_is_passed_over(tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "nodes" / "node.elm").write_bytes(b"")
    assert rig.store.load() == {}
