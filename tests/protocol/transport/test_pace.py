"""One daemon with many nodes, which it asks to slow their heartbeats."""

import math
from collections import deque

import pytest
from msgspec import msgpack

from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Lost
from roost.protocol.messages.matchmaking import Advertise
from roost.protocol.transport import sessions
from roost.protocol.transport.handshake import THIS_RELEASE
from roost.protocol.transport.link import Packet

ACCEPTS = {"collector": Advertise, "node": Advertise, "user": Advertise}
HEARTBEAT_S, TICK_S = 1.0, 0.5
NODES = [f"node.{number}/main" for number in range(40)]
USER = "user.ann@a/1"


class Star:
    """Peers that dial the collector, over a network that takes one tick."""

    def __init__(self, peers):
        self.ends = {end: sessions.Sessions(ACCEPTS, 1, HEARTBEAT_S) for end in (COLLECTOR, *peers)}
        self.now, self.lost = 0.0, {}
        self.inbox, self.reads_per_tick = deque(), 1000
        """The collector's packets that wait to be read."""
        for peer in peers:
            self.ends[peer].dial(COLLECTOR, 0.0)

    def run(self, seconds):
        """Return the sender of each packet to the collector."""
        senders, end = [], self.now + seconds
        while self.now < end:
            self.now += TICK_S
            for sender, own in self.ends.items():
                self.lost |= {event.peer: self.now for event in own.expire(self.now) if type(event) is Lost}
                for receiver, payload in own.flush(self.now):
                    if receiver == COLLECTOR:
                        senders.append(sender)
                        self.inbox.append((sender, payload))
                    elif receiver in self.ends:
                        self.ends[receiver].receive(sender, payload, self.now)
            for _ in range(min(self.reads_per_tick, len(self.inbox))):
                self.ends[COLLECTOR].receive(*self.inbox.popleft(), self.now)
        return senders


@pytest.fixture
def star(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_HEARTBEATS_PER_S", 2)
    star = Star([*NODES, USER])
    star.run(30)
    return star


def test_nodes_together_keep_to_the_rate_and_a_tool_keeps_its_own(star):
    senders = star.run(200)
    assert 350 <= len(senders) - senders.count(USER) <= 400
    assert senders.count(USER) == 200
    assert star.lost == {}


def test_a_node_is_lost_after_seven_of_its_slower_heartbeats(star):
    del star.ends[NODES[0]], star.ends[USER]
    star.run(200)
    assert star.lost.keys() == {NODES[0], USER}
    assert star.lost[USER] <= 38
    assert 30 + 6 * 20 <= star.lost[NODES[0]] <= 30 + 7 * 21


def test_the_last_node_of_a_pool_that_shrinks_stays_and_speeds_up(star):
    for node in NODES[1:]:
        star.ends[node].hang_up(COLLECTOR, star.now)
    star.run(30)
    assert star.run(10).count(NODES[0]) == 10
    assert star.lost == {}


def test_a_daemon_that_fell_behind_catches_up(star):
    del star.ends[USER]
    star.reads_per_tick = 0
    star.run(60)
    star.reads_per_tick = 2  # Twice the rate at rest.
    star.run(200)
    assert len(star.inbox) < len(NODES)
    assert star.lost.keys() == {USER}


def test_dialling_again_sends_a_heartbeat_at_once(star):
    star.ends[NODES[0]].dial(COLLECTOR, star.now)
    assert set(star.run(TICK_S)) - {USER} == {NODES[0]}


@pytest.mark.parametrize("pace_s", [math.nan, math.inf, -1.0, 1e9])
def test_an_absurd_pace_keeps_no_session_alive(pace_s):
    collector = sessions.Sessions(ACCEPTS, 1, HEARTBEAT_S)
    collector.receive(USER, msgpack.encode(Packet(5, 1, 0.0, 0.0, release=THIS_RELEASE, pace_s=pace_s)), 0.0)
    collector.flush(0.0)
    assert collector.expire(8.0) == [Lost(USER)]
