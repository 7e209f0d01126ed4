"""The collector's relay of orders and settings to nodes."""

import pytest
from negotiator_harness import MONDAY_NOON, USER

from roost.config import Config
from roost.daemons.collector.core import CentralSettingsRead, Collector
from roost.daemons.collector.node_orders import REPORT_TIMEOUT_S
from roost.protocol.addresses import Role, address
from roost.protocol.core import NEVER, Connected, Now, Received, Send
from roost.protocol.messages.administration import CentralSettings, NodeReport, Order, OrderNodes
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.matchmaking import Advertise

A, B = address(Role.NODE, "a"), address(Role.NODE, "b")


def at(seconds):
    return Now(MONDAY_NOON + seconds, seconds)


def collector(settings=""):
    core = Collector(Config.from_text(settings))
    for node in (A, B):
        core.step([Connected(node), Received(node, Advertise({}))], at(0))
    return core


@pytest.mark.parametrize(("node_time", "ahead_s"), [(1, 0), (62, 60), (-60, -60)])
def test_reports_are_gathered_until_the_timeout(node_time, ahead_s):
    core = collector()
    assert [send.peer for send in core.step([Received(USER, OrderNodes(Order()))], at(0))] == [A, B]
    assert core.step([Received(A, NodeReport(1, "", MONDAY_NOON + node_time, 0))], at(2)) == []
    assert core.wake_at == REPORT_TIMEOUT_S
    [answer] = core.step([], at(REPORT_TIMEOUT_S))
    assert (answer.message.reports["a"].clock_ahead_s, answer.message.silent) == (ahead_s, ["b"])
    assert core.wake_at == NEVER


@pytest.mark.parametrize(("settings", "hosts"), [("", ["a", "c"]), ("SHARED_POOL = true", ["a"])])
def test_an_unknown_host_or_a_plain_user_sends_nothing(settings, hosts):
    [answer] = collector(settings).step([Received(USER, OrderNodes(Order("restart"), hosts))], at(0))
    assert isinstance(answer.message, Refusal)


def test_settings_go_out_when_they_change_and_to_a_node_that_connects():
    core, settings = collector(), CentralSettings([("START", "false", "all-nodes.conf:1")])
    assert core.step([CentralSettingsRead(settings)], at(1)) == [Send(A, settings), Send(B, settings)]
    assert core.step([CentralSettingsRead(settings)], at(2)) == []
    assert Send(A, settings) in core.step([Connected(A)], at(3))
