"""The node: its slots, and the ad that they inherit, made of settings, measurements and programs' output."""

from collections.abc import Iterable, Mapping
from typing import Any

from roost.classads import ClassAd, Reads, WireAd
from roost.matching.clock import stamp_clock
from roost.matching.resources import ResourceShare
from roost.protocol.messages.requests import Drain

from ..effects import CronPublished, MachineMeasured
from ..step import StartdStep
from .advertiser import SlotAdvertiser
from .settings import NodeSettings
from .slots import Slot

NOTABLE_LOAD = 0.1
STALE_READING_S = 60.0
NOBODY_TYPES_S = 2**31 - 1
_READINGS = frozenset({"loadavg", "totalloadavg", "keyboardidle", "consoleidle"})
_JOB_POLICY = ("WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "KILL", "MaxJobRetirementTime")


class ExecuteNode:
    def __init__(self, step: StartdStep, description: NodeSettings) -> None:
        self.description = description
        self.ad = ClassAd()
        self.wire: WireAd = {}
        """`ad` as peers are sent it: without the clock, so that it stays the same from minute to minute."""
        self.adverts = SlotAdvertiser(step)
        self.slots: dict[str, Slot] = {}
        self.configured: list[Slot] = []
        self.claimed = 0
        self.drain: Drain | None = None
        self.edition = ClassAd()
        """A copy of `ad`, replaced whenever a slot's ad changes other than by its own claim."""
        self.polices_jobs = False
        """Whether SUSPEND or PREEMPT can ever be true."""
        self.job_policy_reads = self.idle_policy_reads = Reads(frozenset(), frozenset(), False, False)
        self._step = step
        self._status: dict[str, dict[str, Any]] = {}
        self._published: dict[str, CronPublished] = {}
        self._reading = MachineMeasured(0.0, NOBODY_TYPES_S, NOBODY_TYPES_S)
        self._read_at = -STALE_READING_S
        self._reads_readings = False
        self._minute: float | None = None

    def open(self) -> None:
        self._status["start"] = {"DaemonStartTime": int(self._step.now.pool)}
        self.describe(self.description)

    def describe(self, description: NodeSettings) -> None:
        """Apply new settings. Other slots than the present ones have to wait until none is claimed."""
        self.description = description
        self._status["settings"] = {"DaemonLastReconfigTime": int(self._step.now.pool)}
        if self.is_outdated and not self.claimed:
            self._make_slots()
        self._compose()
        self._show_reading()

    @property
    def is_outdated(self) -> bool:
        return [slot.plan for slot in self.configured] != self.description.plans

    def keep_time(self) -> None:
        if (minute := self._step.now.pool // 60) != self._minute:
            self._minute = minute
            stamp_clock(self.ad, self._step.now.pool)
            self.edition = self.ad.copy()

    def advertise_all(self) -> None:
        self.adverts.change_shared(self.wire)
        for slot in self.slots.values():
            self.adverts.change(slot)

    def enter(self, slot: Slot, state: str, activity: str, urgent: bool = False) -> None:
        if slot.enter(state, activity, self._step.now.pool):
            self.touch(slot, urgent)

    def touch(self, slot: Slot, urgent: bool = False) -> None:
        """Note that a slot's ad has changed."""
        self.adverts.change(slot, urgent)
        if self.description.slot_attributes and slot.parent is None:
            names, now = self.description.slot_attributes, self._step.now.pool
            shown = {
                f"slot{slot.id}_{name}": slot.ad.evaluate(name, now) for name in names if name in slot.ad
            }
            self._set_status(slot.name, shown)

    def occupy(self, slot: Slot, portion: ResourceShare | None) -> Slot:
        """The slot for a new claim: this one, or a portion of it."""
        self.claimed += 1
        if portion is None:
            return slot
        child = slot.carve(portion)
        child.ad["LoadAvg"] = 0.0
        self.slots[child.name] = child
        self.touch(slot)
        return child

    def vacate(self, slot: Slot) -> None:
        self.claimed -= 1
        if slot.parent is None:
            self.review_idle([slot])
        else:
            slot.parent.take_back(slot)
            del self.slots[slot.name]
            self.adverts.remove(slot)
            self.touch(slot.parent, urgent=True)
        if not self.claimed and self.drain:
            self.set_drain(None if self.drain.resume else self.drain)
        if not self.claimed and self.is_outdated:
            self.describe(self.description)

    def set_drain(self, drain: Drain | None) -> None:
        now, before = int(self._step.now.pool), self._status.get("drain", {})
        started = before["LastDrainStartTime"] if self.drain else now
        if drain:
            shown = {"Requirements": False, "Draining": True, "DrainReason": drain.reason or "by command"}
            self._set_status(
                "drain", {**shown, "DrainingRequestId": str(started), "LastDrainStartTime": started}
            )
        elif self.drain:
            self._set_status("drain", {"LastDrainStartTime": started, "LastDrainStopTime": now})
        self.drain = drain
        self.review_idle(self.configured)

    def review_idle(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            if slot.claim is not None:
                continue
            if self.drain:
                self.enter(slot, "Drained", "Retiring" if self.claimed else "Idle", urgent=True)
            else:
                is_owner = slot.ad.boolean("IsOwner", self._step.now.pool, False)
                self.enter(slot, "Owner" if is_owner else "Unclaimed", "Idle", urgent=True)

    def latch(self) -> None:
        """Record the values of STARTD_LATCH_EXPRS, and when they last changed."""
        now = self._step.now.pool
        for name, expr in self.description.latches.items():
            for slot in self.slots.values():
                value = expr.evaluate(slot.ad, None, now)
                value = int(value) if isinstance(value, bool) else value
                if slot.shown(f"latch {name}").get(f"{name}Value") != value:
                    slot.show(f"latch {name}", {f"{name}Value": value, f"{name}Time": int(now)})
                    self.touch(slot)

    def sense(self, reading: MachineMeasured) -> bool:
        """Take in a measurement, unless it is not worth an advertisement, and say which."""
        last, now = self._reading, self._step.now.steady
        if reading == last or not (
            self._reads_readings
            or abs(reading.load - last.load) >= NOTABLE_LOAD
            or now >= self._read_at + STALE_READING_S
        ):
            return False
        self._reading, self._read_at = reading, now
        self._show_reading()
        return True

    def publish(self, output: CronPublished) -> None:
        if self._published.get(output.source) != output:
            self._published[output.source] = output
            if not output.attributes:
                del self._published[output.source]
            self._compose()

    def _make_slots(self) -> None:
        for slot in self.configured:
            self.adverts.remove(slot)
            self._status.pop(slot.name, None)
        host = self.description.host
        self.configured = [
            Slot(f"slot{n}@{host}", n, plan, self.ad, "Partitionable" if plan.partitionable else "Static")
            for n, plan in enumerate(self.description.plans, 1)
        ]
        self.slots = {slot.name: slot for slot in self.configured}
        self.review_idle(self.configured)

    def _set_status(self, layer: str, attributes: dict[str, Any]) -> None:
        if self._status.get(layer) != attributes:
            self._status[layer] = attributes
            self._compose_shared()

    def _compose_shared(self) -> None:
        ad = self.ad
        ad.attrs.clear()
        ad["TotalSlots"] = len(self.configured)
        ad.update(self.description.shared)
        for output in self._published.values():
            if not output.slot_ids:
                ad.update(output.attributes)
        for attributes in self._status.values():
            ad.update(attributes)
        ad.update(self.description.fixed)
        self.wire = ad.to_wire()
        self._minute = None
        self.keep_time()
        self.adverts.change_shared(self.wire)

    def _compose(self) -> None:
        self._compose_shared()
        for slot in self.slots.values():
            if (attributes := self._own_attributes(slot)) != slot.shown("settings"):
                slot.show("settings", attributes)
                self.touch(slot, urgent=True)
        # Slots with no attributes of their own are all alike.
        ads = [self.ad, *(slot.ad for slot in self.configured if slot.shown("settings"))]
        self.polices_jobs = any(ad["SUSPEND"] is not False or ad["PREEMPT"] is not False for ad in ads)
        self.job_policy_reads = _reads(ads, _JOB_POLICY)
        self.idle_policy_reads = _reads(ads, ("IsOwner",))
        read = _reads(ads, ("Start", "IsOwner", *_JOB_POLICY)).own
        self._reads_readings = bool(self.description.latches or read & _READINGS)

    def _own_attributes(self, slot: Slot) -> Mapping[str, Any]:
        own = self.description.own
        attributes: dict[str, Any] = dict(own[slot.id - 1]) if slot.id <= len(own) else {}
        for output in self._published.values():
            if slot.id in output.slot_ids:
                attributes.update(output.attributes.items())
        return {name: value for name, value in attributes.items() if not slot.keeps(name)}

    def _show_reading(self) -> None:
        """As in HTCondor, load that is not the jobs' is dealt out by cores, to free slots first."""
        described, reading = self.description, self._reading
        jobs_load = sum(slot.job_load for slot in self.slots.values())
        other = max(reading.load - jobs_load, 0.0) if described.fixed_load is None else described.fixed_load
        idle_s = described.fixed_idle_s
        readings = {
            "TotalLoadAvg": round(other + jobs_load, 2),
            "TotalCondorLoadAvg": round(float(jobs_load), 2),
            "KeyboardIdle": reading.keyboard_idle_s if idle_s is None else idle_s,
            "ConsoleIdle": reading.console_idle_s if idle_s is None else idle_s,
        }
        self._set_status("readings", readings)
        excess = max(other - sum(slot.amounts["Cpus"] for slot in self.slots.values()), 0.0)
        for slot in sorted(self.slots.values(), key=lambda slot: slot.claim is not None):
            share = min(other, slot.amounts["Cpus"] + excess)
            other, excess = other - share, 0.0
            if (load := round(float(share + slot.job_load), 2)) != slot.ad.get("LoadAvg"):
                slot.ad["LoadAvg"] = load
                self.touch(slot, urgent=slot.claim is None)


def _reads(ads: list[ClassAd], names: Iterable[str]) -> Reads:
    each = [ad.reads(names) for ad in ads]
    return Reads(
        frozenset().union(*(reads.own for reads in each)),
        frozenset().union(*(reads.other for reads in each)),
        any(reads.volatile for reads in each),
        any(reads.opaque for reads in each),
    )
