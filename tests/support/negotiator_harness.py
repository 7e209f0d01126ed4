"""A negotiator's core among scripted nodes and a scripted schedd, which follow the protocol at once."""

from collections import Counter
from itertools import count

from roost.classads import ClassAd, Expr, nodes, parse
from roost.config import Config
from roost.daemons.negotiator.core import Negotiator
from roost.daemons.negotiator.cycle_timer import DEBOUNCE_S
from roost.matching.clock import stamp_clock
from roost.matching.match import obstacle
from roost.matching.resources import device_list, portion, remainder, restored
from roost.protocol.addresses import COLLECTOR, Role, address, name_of, user_address
from roost.protocol.core import Connected, Now, Received, Send
from roost.protocol.messages.matchmaking import (
    Advertise,
    Demand,
    Matches,
    NodeChanged,
    ResourceRequest,
    SignificantAttributes,
    Yield,
)

SCHEDD = address(Role.SCHEDD, "submit")
USER = user_address("ada", "submit", "1")
MONDAY_NOON = 1_804_507_200.0
"""2027-03-08 12:00 UTC."""


def ad(**attributes):
    """Bytes are expressions."""
    return ClassAd({k: parse(v) if isinstance(v, bytes) else v for k, v in attributes.items()})


class NegotiatorHarness:
    """Drives a negotiator's core, and plays the collector, the nodes and one schedd."""

    def __init__(self, settings="", usage_records=None):
        self.core = Negotiator(Config.from_text(settings), usage_records or {}, "test")
        self.now = Now(MONDAY_NOON, 0.0)
        self.refusing = False
        self.answering = True
        self.slots = {}
        self.jobs = {}
        self.rooms = {}
        self.matches = []
        """Every match so far."""
        self.claims = {}
        self.yielded = []
        self.other_actions = []
        self.significant = None
        self._seen = 0
        self._ids = count(1)
        self._events = []
        self.step(Connected(COLLECTOR), Connected(SCHEDD))

    def node(self, host, static=0, **attributes):
        """One partitionable slot, or so many static ones."""
        base = {"Cpus": 1 if static else 4, "Memory": 4096, "Disk": 10**6, "TimeZone": "UTC"}
        base |= {"Machine": host, "State": "Unclaimed", "Requirements": b"Start", "Start": True, "Rank": 0}
        for number in range(1, (static or 1) + 1):
            name = f"slot{number}@{host}"
            self.slots[name] = ad(**base | attributes, Name=name, SlotID=number, PartitionableSlot=not static)
        self._advertise(host)
        self.step()

    def set(self, name, **attributes):
        self.slots[name].update(ad(**attributes))
        self._advertise(self.slots[name]["Machine"])
        self.step()

    def want(self, jobs, user="ada", priority=0, first=None, step=True, queue="", **attributes):
        """Returns the request's id."""
        id_ = next(self._ids)
        job = ad(**{"RequestCpus": 1, "RequestMemory": 128, "Requirements": True} | attributes)
        self.jobs[id_] = job
        request = ResourceRequest(
            id_, jobs, job.to_wire(), f"{user}@pool", priority, first or (id_, 0), queue
        )
        self._demand(requests=[request])
        if step:
            self.step()
        return id_

    def update(self, request, jobs, priority=0, first=None):
        self._demand(requests=[ResourceRequest(request, jobs, None, "", priority, first or (request, 0))])
        self.step()

    def close(self, *claims, step=True):
        for claim in claims:
            self._demand(closed=[claim])
            self._vacate(claim)
        if step:
            self.step()

    def ask(self, request):
        self.step(Received(USER, request))
        return [a.message for a in self.other_actions if isinstance(a, Send) and a.peer == USER][-1]

    def advance(self, seconds):
        """Step at each timer on the way, and say how many there were."""
        end, wakes = self.now.steady + seconds, 0
        while True:
            passed = max(0, min(self.core.wake_at, end) - self.now.steady)
            self.now = Now(self.now.pool + passed, self.now.steady + passed)
            if self.core.wake_at > end:
                return wakes
            self.now = self.now._replace(steady=max(self.now.steady, self.core.wake_at))
            wakes += 1
            self.react()

    def step(self, *events):
        """Deliver the events, then let the debounce pass so that yields are decided too."""
        self.react(*events)
        if self.core.wake_at <= self.now.steady + DEBOUNCE_S:
            self.now = self.now._replace(steady=self.core.wake_at)
            self.react()

    def react(self, *events):
        """Deliver the events and all that they cause, without advancing the clock."""
        self._events += events
        for _ in range(1000):
            events, self._events = self._events, []
            for action in self.core.step(events, self.now):
                self._perform(action)
            self.core.validate()
            if not self._events and self.core.wake_at > self.now.steady:
                return
        raise AssertionError("the negotiator is spinning")

    def held(self, key=lambda match: match.submitter.partition("@")[0]):
        return dict(Counter(map(key, self.claims.values())))

    def hosts(self):
        """Where the matches so far went, in order."""
        return [name_of(match.node) for match in self.matches]

    def _perform(self, action):
        match action:
            case Send(_, SignificantAttributes() as significant):
                self.significant = significant
                self._demand()
            case Send(_, Matches(matches)):
                self._seen += len(matches)
                self.matches += matches
                for match in matches if self.answering else ():
                    self._claim(match)
            case Send(_, Yield(claims)):
                self.yielded += claims
            case _:
                self.other_actions.append(action)

    def _claim(self, match):
        slot, job, host = self.slots[match.slot], self.jobs[match.request], name_of(match.node)
        if self.refusing:
            self._advertise(host, settled=[match.claim], refused=[match.claim])
            self._demand(closed=[match.claim], requests=[ResourceRequest(match.request, 1)])
            return
        stamp_clock(slot, self.now.pool)
        assert obstacle(job, slot, self.now.pool) is None
        assert slot.get("PublicClaimId", "") == match.preempts, f"{match.slot} was promised twice"
        if match.preempts:
            del self.claims[match.preempts]
            self._demand(closed=[match.preempts])
        if slot["PartitionableSlot"]:
            slot = self._carve(slot, job)
        rank = slot.real("Rank", self.now.pool, 0.0, job)
        slot.update({"State": "Claimed", "PublicClaimId": match.claim, "CurrentRank": rank})
        self.claims[match.claim] = match
        self._advertise(host, settled=[match.claim])

    def _carve(self, parent, job):
        taken = portion(job, parent, self.now.pool)
        piece = parent.copy()
        name = parent["Name"].replace("@", f"_{next(self._ids)}@")
        piece.update(taken.amounts | {"Name": name, "PartitionableSlot": False, "DynamicSlot": True})
        for resource in ("GPUs",) if "AvailableGPUs" in parent else ():
            devices = [device_list(parent, resource)[at] for at in taken.devices.get(resource, ())]
            piece[f"Available{resource}"] = Expr(nodes.List(tuple(devices)))
        self.slots[parent["Name"]] = remainder(parent, taken, self.now.pool)
        self.slots[name] = piece
        return piece

    def _vacate(self, claim):
        del self.claims[claim]
        [(name, slot)] = [item for item in self.slots.items() if item[1].get("PublicClaimId") == claim]
        if slot.get("DynamicSlot"):
            parent = f"slot{slot['SlotID']}@{slot['Machine']}"
            self.slots[parent] = restored(self.slots[parent], [self.slots.pop(name)], self.now.pool)
            self._advertise(slot["Machine"], gone=[name])
        else:
            del slot["PublicClaimId"]
            slot["State"] = "Unclaimed"
            self._advertise(slot["Machine"])

    def _advertise(self, host, **fields):
        ads = {name: slot.to_wire() for name, slot in self.slots.items() if slot["Machine"] == host}
        change = NodeChanged(address(Role.NODE, host), Advertise(None, ads, **fields))
        self._events.append(Received(COLLECTOR, change))

    def _demand(self, **fields):
        self._events.append(
            Received(
                SCHEDD, Demand(self.significant.version, self._seen, capacities=dict(self.rooms), **fields)
            )
        )
