"""Two `Sessions` back to back, over a network that loses, repeats and reorders."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from roost.protocol import addresses
from roost.protocol.core import BadMessage, Connected, Heard, Incompatible, Lost, Received
from roost.protocol.messages.claims import RunOutput, StopRun
from roost.protocol.messages.common import RunId
from roost.protocol.transport.framing import MAX_MESSAGE_BYTES, Frames, Oversized, frame
from roost.protocol.transport.handshake import THIS_RELEASE, UNNUMBERED, Release
from roost.protocol.transport.sessions import HEARTBEATS_BEFORE_LOST, WINDOW_BYTES, Sessions

SCHEDD, NODE = "schedd.s/main", "node.n/main"
ACCEPTS = {"schedd": RunOutput, "node": RunOutput}
HEARTBEAT_S = 1.0


def numbered(number, size=0):
    return RunOutput(RunId(1, 0, 1), "Out", number, bytes(size))


class Wire:
    def __init__(self, seed=0, loss=0.0, delay_s=0.001):
        self.random, self.loss, self.delay_s = random.Random(seed), loss, delay_s
        self.now, self.boots, self.in_flight = 0.0, 0, []
        self.ends, self.events = {}, {SCHEDD: [], NODE: []}
        self.restart(SCHEDD)
        self.restart(NODE)

    def restart(self, address, release=THIS_RELEASE):
        self.boots += 1
        self.ends[address] = Sessions(ACCEPTS, self.boots * 10**6, HEARTBEAT_S, release=release)
        if address == SCHEDD:
            self.ends[SCHEDD].dial(NODE, self.now)

    def run(self, seconds):
        end = self.now + seconds
        while True:
            for sender, sessions in self.ends.items():
                self.events[sender] += sessions.expire(self.now)
                for receiver, payload in sessions.flush(self.now):
                    copies = sum(self.random.random() >= self.loss for _ in range(2 if self.loss else 1))
                    delays = [
                        self.random.uniform(0, self.delay_s) if self.loss else self.delay_s
                        for _ in range(copies)
                    ]
                    self.in_flight += [(self.now + delay, sender, receiver, payload) for delay in delays]
            self.in_flight.sort(key=lambda packet: packet[0])
            arrival = self.in_flight[0][0] if self.in_flight else end
            self.now = min(end, arrival, *(sessions.wake_at for sessions in self.ends.values()))
            if self.now >= end:
                return
            if self.now == arrival:
                _, sender, receiver, payload = self.in_flight.pop(0)
                self.events[receiver] += self.ends[receiver].receive(sender, payload, self.now)

    def kinds(self, address):
        return [type(event) for event in self.events[address] if not isinstance(event, Heard)]

    def sessions(self, address):
        """The numbers that arrived in each session."""
        found = []
        for event in self.events[address]:
            if isinstance(event, Connected):
                found.append([])
            elif isinstance(event, Received):
                found[-1].append(event.message.offset)
        return found


@pytest.mark.parametrize("seed", range(20))
def test_messages_arrive_once_and_in_order(seed):
    wire = Wire(seed, loss=0.4, delay_s=0.3)
    wire.run(10)
    for number in range(40):
        wire.ends[SCHEDD].send(NODE, numbered(number, wire.random.choice([0, 10, 300_000])))
        wire.run(wire.random.random() / 10)
    wire.loss = 0.1
    wire.run(60)
    assert wire.sessions(NODE) == [list(range(40))]


@pytest.mark.parametrize("seed", range(30))
def test_each_session_delivers_a_prefix_of_what_was_sent_in_it(seed):
    wire, sent = Wire(seed, loss=0.3, delay_s=3), {}
    for number in range(200):
        if wire.random.random() < 0.03:
            wire.restart(restarted := wire.random.choice([SCHEDD, NODE]))
            wire.events[restarted].append(Lost("itself"))
        kinds = wire.kinds(SCHEDD)
        if kinds and kinds[-1] is Connected:
            sent.setdefault(len(kinds), []).append(number)
            wire.ends[SCHEDD].send(NODE, numbered(number))
        wire.run(0.5)
    arrived = list(filter(None, wire.sessions(NODE)))
    assert arrived
    assert all(any(numbers == some[: len(numbers)] for some in sent.values()) for numbers in arrived)
    assert len({numbers[0] for numbers in arrived}) == len(arrived)


@pytest.mark.parametrize("seed", range(20))
def test_a_lease_never_starts_later_at_the_node_than_at_the_schedd(seed):
    wire = Wire(seed, loss=0.5, delay_s=4)
    for _ in range(300):
        wire.run(0.2)
        confirmed = [event.confirmed_at for event in wire.events[NODE] if isinstance(event, Heard)]
        heard = [event.heard_at for event in wire.events[SCHEDD] if isinstance(event, Heard)]
        assert max(confirmed, default=-1) <= max(heard, default=-1)


def test_silence_ends_a_session_and_dialling_starts_another():
    wire = Wire()
    wire.run(30)
    assert wire.kinds(NODE) == [Connected]
    wire.loss = 1.0
    wire.run(HEARTBEAT_S * (HEARTBEATS_BEFORE_LOST + 1))
    wire.loss = 0.0
    wire.run(2)
    assert wire.kinds(NODE) == wire.kinds(SCHEDD) == [Connected, Lost, Connected]


def test_a_hang_up_drops_what_is_undelivered_and_tells_the_peer():
    wire = Wire()
    wire.run(1)
    wire.ends[SCHEDD].send(NODE, numbered(1))
    wire.ends[SCHEDD].hang_up(NODE, wire.now)
    wire.run(0.1)
    assert wire.kinds(NODE) == [Connected, Lost]


def test_no_more_than_a_window_is_unacknowledged():
    wire = Wire()
    wire.run(1)
    wire.ends[SCHEDD].send(NODE, numbered(1, 20 * WINDOW_BYTES))
    published = sum(len(payload) for _, payload in wire.ends[SCHEDD].flush(wire.now))
    assert WINDOW_BYTES <= published < WINDOW_BYTES + 1000


def test_a_role_may_send_only_its_own_messages():
    wire = Wire()
    wire.run(1)
    wire.ends[NODE].send(SCHEDD, StopRun(RunId(1, 0, 1), None))
    wire.ends[NODE].send(SCHEDD, numbered(7))
    wire.run(1)
    assert wire.kinds(SCHEDD) == [Connected, BadMessage, Received]
    assert [type(event) for event in wire.ends[SCHEDD].receive("user.u@h/x", b"", 2)] == [BadMessage]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.binary(max_size=60))
def test_any_payload_is_refused_or_read(payload):
    events = Sessions(ACCEPTS, 1, HEARTBEAT_S).receive(NODE, payload, 0)
    assert all(isinstance(event, BadMessage | Heard) for event in events)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), max_size=5), st.integers(1, 40))
def test_frames_survive_any_cutting(sizes, cut):
    bodies = [frame(numbered(0, size)) for size in sizes]
    stream, frames = b"".join(bodies), Frames()
    read = [body for at in range(0, len(stream), cut) for body in frames.feed(stream[at : at + cut])]
    assert read == [body[4:] for body in bodies]


def test_an_oversized_frame_is_refused_from_its_header():
    with pytest.raises(Oversized):
        list(Frames().feed((MAX_MESSAGE_BYTES + 1).to_bytes(4)))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text(st.characters(exclude_characters="@"), min_size=1))
def test_any_name_stays_one_topic_level(user, host):
    peer = addresses.user_address(user, host, "box")
    assert not set(addresses.login_of(peer)) & set("/+#")
    assert "." not in addresses.topic(SCHEDD, peer)
    assert addresses.user_and_host(addresses.sender_of(addresses.topic(SCHEDD, peer))) == (user, host)


NEXT_RELEASE = Release(THIS_RELEASE.protocol + 1, "9.9.9")


@pytest.mark.parametrize("loss", [0.0, 0.5])
@pytest.mark.parametrize(("upgraded", "other"), [(SCHEDD, NODE), (NODE, SCHEDD)])
def test_another_protocol_is_refused_once_on_both_sides_until_they_agree(upgraded, other, loss):
    wire = Wire(loss=loss)
    wire.run(5)
    wire.restart(upgraded, NEXT_RELEASE)
    wire.run(20)
    settled = {address: len(events) for address, events in wire.events.items()}
    wire.run(100)
    for address, peer, release in [(upgraded, other, THIS_RELEASE), (other, upgraded, NEXT_RELEASE)]:
        events = wire.events[address]
        assert [each for each in events if isinstance(each, Incompatible)] == [Incompatible(peer, release)]
        assert {type(each) for each in events[settled[address] :]} <= {Lost}
    wire.restart(other, NEXT_RELEASE)
    wire.run(10)
    assert wire.kinds(SCHEDD)[-1] is wire.kinds(NODE)[-1] is Connected


def test_releases_with_one_protocol_work_together():
    wire = Wire()
    wire.restart(NODE, Release(THIS_RELEASE.protocol, "9.9.9"))
    wire.run(1)
    assert wire.kinds(SCHEDD) == wire.kinds(NODE) == [Connected]


def test_each_process_that_sends_no_number_is_notified_once():
    sessions, told = Sessions(ACCEPTS, 1, HEARTBEAT_S), []
    for epoch in (10**9, 10**9, 10**9 + 1, 2 * 10**9):
        events = sessions.receive(NODE, msgpack.encode([epoch, 0, 0.0, 0.0, 0, 0, b"", True, False]), 0)
        answers = b"".join(payload for _, payload in sessions.flush(0))
        told.append((events, b"The releases differ" in answers))
    first, again = ([Incompatible(NODE, UNNUMBERED)], True), ([], False)
    assert told == [first, again, again, first]
