"""The node's slots and ads, built from settings, measurements, draining and STARTD_CRON output."""

from collections.abc import Iterable, Mapping
from typing import Any

from roost.classads import ClassAd, Reads, WireAd, portable
from roost.matching.clock import stamp_clock
from roost.matching.resources import ResourceShare
from roost.protocol.messages.requests import Drain

from ..effects import CronPublished, MachineMeasured
from ..step import StartdStep
from .advertiser import SlotAdvertiser
from .draining import Draining
from .settings import NodeSettings
from .slots import Slot

MIN_LOAD_CHANGE = 0.1
MIN_DISK_CHANGE = 0.01
"""As a fraction of the disk's size."""
MAX_MEASUREMENT_AGE_S = 60.0
NEVER_TYPED_IDLE_S = 2**31 - 1
_MEASURED_ATTRIBUTES = frozenset({"loadavg", "totalloadavg", "keyboardidle", "consoleidle"})
_JOB_POLICY = ("WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "KILL", "MaxJobRetirementTime")


class ExecuteNode:
    """The node's slots, and the node ad that each slot's ad inherits from."""

    def __init__(self, step: StartdStep, settings: NodeSettings) -> None:
        self.settings = settings
        self.ad = ClassAd()
        self.wire: WireAd = {}
        """`ad` as peers are sent it: without the clock, so that it stays the same from minute to minute."""
        self.advertiser = SlotAdvertiser(step)
        self.slots: dict[str, Slot] = {}
        self.configured: list[Slot] = []
        self.claimed = 0
        self.draining = Draining()
        self.ad_snapshot = ClassAd()
        """A copy of `ad`, replaced whenever a slot's ad changes other than by its own claim."""
        self.can_suspend_or_preempt = False
        """Whether SUSPEND or PREEMPT can ever be true."""
        self.job_policy_reads = self.idle_policy_reads = Reads(frozenset(), frozenset(), False, False)
        self._step = step
        self._layout = settings
        """The latest settings that describe the present slots."""
        self._status: dict[str, dict[str, Any]] = {}
        self._cron_outputs: dict[str, CronPublished] = {}
        self._measurement = MachineMeasured(0.0, NEVER_TYPED_IDLE_S, NEVER_TYPED_IDLE_S)
        self._measured_at = -MAX_MEASUREMENT_AGE_S
        self._policy_reads_measurements = False
        self._minute: float | None = None

    def open(self) -> None:
        self._status["start"] = {"DaemonStartTime": int(self._step.now.pool)}
        self.apply_settings(self.settings)

    def apply_settings(self, settings: NodeSettings) -> None:
        """Apply new settings. A change to the slot layout waits until no slot is claimed."""
        self.settings = settings
        self._status["settings"] = {"DaemonLastReconfigTime": int(self._step.now.pool)}
        if self.has_outdated_slots and not self.claimed:
            self._make_slots()
        if not self.has_outdated_slots:
            self._layout = settings
        self._rebuild_ads()
        self._publish_measurement()

    @property
    def has_outdated_slots(self) -> bool:
        return [slot.spec for slot in self.configured] != self.settings.specs

    def update_clock(self) -> None:
        if (minute := self._step.now.pool // 60) != self._minute:
            self._minute = minute
            stamp_clock(self.ad, self._step.now.pool)
            self.ad_snapshot = self.ad.copy()

    def advertise_all(self) -> None:
        self.advertiser.change_shared(self.wire)
        for slot in self.slots.values():
            self.advertiser.change(slot)

    def set_state(self, slot: Slot, state: str, activity: str, urgent: bool = False) -> None:
        if slot.enter(state, activity, self._step.now.pool):
            self.mark_changed(slot, urgent)

    def mark_changed(self, slot: Slot, urgent: bool = False) -> None:
        """Advertise a slot whose ad has changed, and republish its STARTD_SLOT_ATTRS."""
        self.advertiser.change(slot, urgent)
        if self.settings.slot_attributes and slot.parent is None:
            names, now = self.settings.slot_attributes, self._step.now.pool
            attributes = {
                f"slot{slot.id}_{name}": portable(slot.ad.evaluate(name, now))
                for name in names
                if name in slot.ad
            }
            self._set_status(slot.name, attributes)

    def occupy(self, slot: Slot, share: ResourceShare | None) -> Slot:
        """The slot for a new claim: this one, or a dynamic slot with `share` of it."""
        self.claimed += 1
        claimed = slot
        if share is not None:
            claimed = slot.split_off(share)
            claimed.ad["LoadAvg"] = 0.0
            self.slots[claimed.name] = claimed
            self.mark_changed(slot)
        if self.draining.request:
            self.draining.add_backfill(claimed)
        return claimed

    def release(self, slot: Slot) -> None:
        """Free a slot whose claim has closed. A dynamic slot returns to its partitionable slot."""
        self.claimed -= 1
        self._end_backfill([slot] if slot in self.draining.backfill else [])
        if slot.parent is None:
            self.update_idle_states([slot])
        else:
            slot.parent.merge_back(slot)
            del self.slots[slot.name]
            self.advertiser.remove(slot)
            self.mark_changed(slot.parent, urgent=True)
        if (drain := self.draining.request) and self.claimed == len(self.draining.backfill):
            self.set_drain(None if drain.resume and not self.claimed else drain)
        if not self.claimed and self.has_outdated_slots:
            self.apply_settings(self.settings)

    def set_drain(self, drain: Drain | None) -> None:
        now = int(self._step.now.pool)
        if drain:
            self.draining.begin(drain, self.settings.draining_start, self.claimed, now)
            self._set_status("drain", self.draining.attributes)
        elif self.draining.request:
            self.draining.end(now)
            self._set_status("drain", self.draining.attributes)
            self._end_backfill(list(self.draining.backfill))
        self.update_idle_states(self.configured)

    def update_idle_states(self, slots: Iterable[Slot]) -> None:
        """Set each unclaimed slot to Drained, Owner or Unclaimed."""
        for slot in slots:
            if slot.claim is not None:
                continue
            if self.draining.request and not self.draining.takes_backfill:
                self.set_state(slot, "Drained", "Retiring" if self.claimed else "Idle", urgent=True)
            else:
                is_owner = slot.ad.boolean("IsOwner", self._step.now.pool, False)
                self.set_state(slot, "Owner" if is_owner else "Unclaimed", "Idle", urgent=True)

    def update_latches(self) -> None:
        """Record the values of STARTD_LATCH_EXPRS, and when they last changed."""
        now = self._step.now.pool
        for name, expr in self.settings.latches.items():
            for slot in self.slots.values():
                value = portable(expr.evaluate(slot.ad, None, now))
                value = int(value) if isinstance(value, bool) else value
                if slot.layer(f"latch {name}").get(f"{name}Value") != value:
                    slot.set_layer(f"latch {name}", {f"{name}Value": value, f"{name}Time": int(now)})
                    self.mark_changed(slot)

    def on_measurement(self, measurement: MachineMeasured) -> bool:
        """Publish a measurement, unless it is not worth an advertisement. Returns whether it did."""
        last, now = self._measurement, self._step.now.steady
        if measurement == last or not (
            self._policy_reads_measurements
            or abs(measurement.load - last.load) >= MIN_LOAD_CHANGE
            or abs(measurement.free_disk_kib - last.free_disk_kib) > MIN_DISK_CHANGE * last.disk_kib
            or now >= self._measured_at + MAX_MEASUREMENT_AGE_S
        ):
            return False
        self._measurement, self._measured_at = measurement, now
        self._publish_measurement()
        return True

    def on_cron_output(self, output: CronPublished) -> None:
        if self._cron_outputs.get(output.source) != output:
            self._cron_outputs[output.source] = output
            if not output.attributes:
                del self._cron_outputs[output.source]
            self._rebuild_ads()

    def _end_backfill(self, slots: list[Slot]) -> None:
        for slot in slots:
            self.draining.remove_backfill(slot)
            self.mark_changed(slot)

    def _make_slots(self) -> None:
        for slot in self.configured:
            self.advertiser.remove(slot)
            self._status.pop(slot.name, None)
        host = self.settings.host
        self.configured = [
            Slot(f"slot{n}@{host}", n, spec, self.ad, "Partitionable" if spec.partitionable else "Static")
            for n, spec in enumerate(self.settings.specs, 1)
        ]
        self.slots = {slot.name: slot for slot in self.configured}
        self.update_idle_states(self.configured)

    def _set_status(self, layer: str, attributes: dict[str, Any]) -> None:
        if self._status.get(layer) != attributes:
            self._status[layer] = attributes
            self._rebuild_node_ad()

    def _rebuild_node_ad(self) -> None:
        ad = self.ad
        ad.attrs.clear()
        ad["TotalSlots"] = len(self.configured)
        ad.update(self._layout.totals)
        ad.update(self.settings.shared)
        for output in self._cron_outputs.values():
            if not output.slot_ids:
                ad.update(output.attributes)
        for attributes in self._status.values():
            ad.update(attributes)
        ad.update(self.settings.fixed)
        self.wire = ad.to_wire()
        self._minute = None
        self.update_clock()
        self.advertiser.change_shared(self.wire)

    def _rebuild_ads(self) -> None:
        self._rebuild_node_ad()
        for slot in self.slots.values():
            if (attributes := self._own_attributes(slot)) != slot.layer("settings"):
                slot.set_layer("settings", attributes)
                self.mark_changed(slot, urgent=True)
        # Slots with no attributes of their own are all alike.
        ads = [self.ad, *(slot.ad for slot in self.configured if slot.layer("settings"))]
        self.can_suspend_or_preempt = any(
            ad["SUSPEND"] is not False or ad["PREEMPT"] is not False for ad in ads
        )
        self.job_policy_reads = _reads(ads, _JOB_POLICY)
        self.idle_policy_reads = _reads(ads, ("IsOwner",))
        read = _reads(ads, ("Start", "IsOwner", *_JOB_POLICY)).own
        self._policy_reads_measurements = bool(self.settings.latches or read & _MEASURED_ATTRIBUTES)

    def _own_attributes(self, slot: Slot) -> Mapping[str, Any]:
        specs, index = self.settings.specs, slot.id - 1
        keeps_type = index < len(specs) and specs[index].type_id == slot.spec.type_id
        attributes: dict[str, Any] = dict((self.settings if keeps_type else self._layout).own[index])
        for output in self._cron_outputs.values():
            if slot.id in output.slot_ids:
                attributes.update(output.attributes.items())
        return {name: value for name, value in attributes.items() if not slot.is_reserved(name)}

    def _publish_measurement(self) -> None:
        """As in HTCondor, load that is not the jobs' is divided by cores, to free slots first."""
        settings, measurement = self.settings, self._measurement
        jobs_load = sum(slot.job_load for slot in self.slots.values())
        other = max(measurement.load - jobs_load, 0.0) if settings.fixed_load is None else settings.fixed_load
        idle_s = settings.fixed_idle_s
        attributes = {
            "TotalLoadAvg": round(other + jobs_load, 2),
            "TotalCondorLoadAvg": round(float(jobs_load), 2),
            "KeyboardIdle": measurement.keyboard_idle_s if idle_s is None else idle_s,
            "ConsoleIdle": measurement.console_idle_s if idle_s is None else idle_s,
        }
        if measurement.disk_kib:
            attributes.update(ExecuteDiskSize=measurement.disk_kib, ExecuteDiskFree=measurement.free_disk_kib)
        self._set_status("readings", attributes)
        excess = max(other - sum(slot.amounts["Cpus"] for slot in self.slots.values()), 0.0)
        for slot in sorted(self.slots.values(), key=lambda slot: slot.claim is not None):
            slot_load = min(other, slot.amounts["Cpus"] + excess)
            other, excess = other - slot_load, 0.0
            if (load := round(float(slot_load + slot.job_load), 2)) != slot.ad.get("LoadAvg"):
                slot.ad["LoadAvg"] = load
                self.mark_changed(slot, urgent=slot.claim is None)


def _reads(ads: list[ClassAd], names: Iterable[str]) -> Reads:
    each = [ad.reads(names) for ad in ads]
    return Reads(
        frozenset().union(*(reads.own for reads in each)),
        frozenset().union(*(reads.other for reads in each)),
        any(reads.volatile for reads in each),
        any(reads.opaque for reads in each),
    )
