"""condor_status's tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from roost.classads import UNDEFINED, ClassAd, Expr

from ...output import units
from ...output.cells import Cell, all_reads, defined, number, plain, printf
from ...output.jobs import reading
from ...output.machines import activity_code, platform, since, version_of
from ...output.table import Column, Table, text_column

Sample = tuple[ClassAd, int]
"""An ad, and how many ads it stands for."""


class Amount(NamedTuple):
    """What one ad adds to a sum."""

    of: Callable[[ClassAd, float], float]
    reads: tuple[str, ...]


class Totals(NamedTuple):
    """Sums over the ads that share a `key`, and over all. Each column is a heading, a width and an amount."""

    key: Cell | None
    columns: Sequence[tuple[str, int, Amount]]
    key_width: int = 14

    @property
    def reads(self) -> tuple[str, ...] | None:
        return all_reads(self.key.reads if self.key else (), *(amount.reads for _, _, amount in self.columns))

    def lines(self, ads: list[ClassAd], now: float) -> Iterator[str]:
        samples, groups = _samples(ads, self.reads), dict[str, list[Sample]]()
        for sample in samples if self.key else ():
            groups.setdefault((self.key and self.key.text(sample[0], now)) or "", []).append(sample)
        rows = [
            [label, *(self._sum(heading, amount, members, now) for heading, _, amount in self.columns)]
            for label, members in [*sorted(groups.items()), ("Total", samples)]
        ]
        columns = [text_column("", self.key_width), *(text_column(h, width) for h, width, _ in self.columns)]
        heading, *body, total = Table(columns).arrange(rows)
        yield from ("\n", heading, "\n", *body, "\n", total)

    @staticmethod
    def _sum(heading: str, amount: Amount, samples: list[Sample], now: float) -> str:
        total = sum(amount.of(ad, now) * count for ad, count in samples)
        return f"{total / sum(n for _, n in samples):.3f}" if heading.startswith("Avg") else f"{total:.0f}"


def _samples(ads: list[ClassAd], reads: tuple[str, ...] | None) -> list[Sample]:
    """One ad for each combination of these attributes' plain values, and each ad that has an expression."""
    keys, alike = [name.lower() for name in reads or ()], dict[object, list[ClassAd]]()
    for ad in ads:
        values = tuple(map(ad.lookup, keys))
        alike.setdefault(id(ad) if reads is None or Expr in map(type, values) else values, []).append(ad)
    return [(members[0], len(members)) for members in alike.values()]


class View(NamedTuple):
    """One mode of condor_status: the type of ad, its table, its totals and its constraint."""

    my_type: str
    table: Table
    totals: Totals | None = None
    where: str = ""


def _text(heading: str, name: str, width: int) -> Column:
    return Column(heading, defined(name), width, fit=True, absent="[?????]")


def _integer(heading: str, name: str, width: int, absent: str = "0") -> Column:
    return Column(heading, number(name, lambda value: str(int(value))), width, fit=True, absent=absent)


def _attribute(name: str) -> Amount:
    return Amount(lambda ad, now: ad.real(name, now, 0), (name,))


def _in_state(*states: str) -> Amount:
    return Amount(lambda slot, _: slot.get("State") in states, ("State",))


_ONE = Amount(lambda _ad, _now: 1, ())


@reading("Arch", "OpSys")
def _arch_and_system(slot: ClassAd, now: float) -> str:
    return f"{slot.string('Arch', now, '?')}/{slot.string('OpSys', now, '?')}"


def _state_totals(key: Cell, order: str = "Owner Claimed Unclaimed Matched Preempting") -> Totals:
    columns = [
        ("Total", 5, _ONE),
        *((state, 5, _in_state(state)) for state in order.split()),
        ("Drain", 6, _in_state("Drained")),
        ("Backfill", 8, _in_state("Backfill")),
        ("BkIdle", 6, _in_state()),
    ]
    return Totals(key, columns)


def _sums(key: Cell | None, widths: dict[str, int], key_width: int) -> Totals:
    columns = [(name, width, _attribute(name)) for name, width in widths.items()]
    return Totals(key, columns, key_width)


_LOAD = Column("LoadAv", number("LoadAvg", "{:.3f}".format), 6, absent="[????]")
_ACTIVITY_TIME = Column("ActvtyTime", since("EnteredCurrentActivity"), 12, absent="[Unknown]")
_SPEEDS = [("MIPS", 12, _attribute("Mips")), ("KFLOPS", 12, _attribute("KFlops"))]


def slots() -> View:
    columns = [
        _text("Name", "Name", -18),
        _text("OpSys", "OpSys", -10),
        _text("Arch", "Arch", -6),
        _text("State", "State", -9),
        _text("Activity", "Activity", -8),
        _LOAD,
        _integer("Mem ", "Memory", 4),
        _ACTIVITY_TIME._replace(gap=""),
    ]
    return View("Machine", Table(columns), _state_totals(_arch_and_system))


def available() -> View:
    return slots()._replace(where='State == "Unclaimed" && Cpus > 0')


def absent() -> View:
    columns = [
        _text("Name", "Name", -34),
        _text("OpSys", "OpSys", -10),
        _text("Arch", "Arch", -8),
        Column("Went Absent", number("LastHeardFrom", units.date), -11),
        Column("Will Forget", number("LastHeardFrom + ClassAdLifetime", units.date), -11, absent="never"),
    ]
    return View("Machine", Table(columns), _state_totals(_arch_and_system), "Absent")


def claimed() -> View:
    columns = [
        _text("Name", "Name", -15),
        _text("OpSys", "OpSys", -11),
        _text("Arch", "Arch", -6),
        _LOAD,
        _text("RemoteUser", "RemoteUser", -20),
        _text("ClientMachine", "ClientMachine", -16),
    ]
    sums = [("Machines", 8, _ONE), *_SPEEDS, ("AvgLoadAvg", 12, _attribute("LoadAvg"))]
    totals = Totals(_arch_and_system, sums)
    return View("Machine", Table(columns), totals, 'State == "Claimed"')


def server() -> View:
    columns = [
        _text("Name", "Name", -13),
        _text("OpSys", "OpSys", -11),
        _text("Arch", "Arch", -6),
        _LOAD,
        _integer("Memory  ", "Memory", 8),
        _integer("Disk     ", "Disk", 9),
        _integer("Mips   ", "Mips", 7, "[?????]"),
        _integer("KFlops   ", "KFlops", 9, "[???????]"),
    ]
    sums = [
        ("Machines", 8, _ONE),
        ("Avail", 5, _in_state("Claimed", "Unclaimed")),
        ("Memory", 11, _attribute("Memory")),
        ("Disk", 11, _attribute("Disk")),
        *((heading, 11, amount) for heading, _, amount in _SPEEDS),
    ]
    return View("Machine", Table(columns), Totals(_arch_and_system, sums))


def state() -> View:
    columns = [
        _text("Name", "Name", -12),
        _integer("Cpu", "Cpus", 3),
        _integer("Mem ", "Memory", 5),
        _LOAD,
        Column("KbdIdle   ", number("KeyboardIdle", units.duration), 12, absent="[Unknown]", gap=""),
        _text("State", "State", -9),
        Column("StateTime ", since("EnteredCurrentState"), 12, absent="[Unknown]"),
        _text("Activ", "Activity", -5),
        _ACTIVITY_TIME,
    ]
    totals = _state_totals(plain("Activity"), "Owner Unclaimed Claimed Preempting Matched")
    return View("Machine", Table(columns), totals)


def gpus() -> View:
    memory = number("GPUs_GlobalMemoryMb", lambda mib: units.size(mib * 2**20))
    columns = [
        _text("Name", "Name", -18),
        Column("ST", activity_code, -2),
        _text("User", "RemoteUser", -4)._replace(absent="_"),
        _integer("GPUs", "GPUs", 4),
        Column("GPU-Memory", memory, 10, absent="_"),
        _text("GPU-Name", "GPUs_DeviceName", 0)._replace(absent="*"),
    ]
    where = "GPUs > 0 || (PartitionableSlot && TotalSlotGPUs > 0)"
    return View("Machine", Table(columns), _state_totals(_arch_and_system), where)


def compact() -> View:
    """The -compact view, whose rows are the ads that `by_machine` makes."""
    columns = [
        _text("Machine", "Machine", -12),
        Column("Platform", platform, -12, fit=True),
        _integer("Slots", "NumDynamicSlots", 5, "_"),
        _integer("Cpus", "TotalSlotCpus", 4),
        _integer("Gpus", "TotalSlotGPUs", 4, ""),
        Column("TotalGb", _gib("TotalSlotMemory"), 8),
        _integer("FreCpu", "Cpus", 6),
        Column("FreeGb ", _gib("Memory"), 8),
        Column("CpuLoad", printf("%.2f", "CpuLoad"), 7),
        Column("ST", plain("StateCode"), -2),
        Column("Jobs/Min", number("RecentJobStarts", lambda starts: f"{starts / 20:.2f}"), 8, absent="?"),
        Column("MaxSlotGb", _gib("MaxSlotMemory"), 9, absent="*"),
    ]
    return View("Machine", Table(columns), _state_totals(platform))


def _gib(name: str) -> Cell:
    return number(name, lambda mib: f"{mib / 1024:.2f}")


BY_MACHINE_READS = (
    *("Machine", "State", "Activity", "PartitionableSlot", "DynamicSlot"),
    *("Cpus", "Memory", "GPUs", "LoadAvg"),
)


def by_machine(ads: list[ClassAd], now: float) -> list[ClassAd]:
    """One ad for each machine, on top of that of its first slot."""
    machines: dict[object, list[ClassAd]] = {}
    for slot in ads:
        machines.setdefault(slot.get("Machine"), []).append(slot)
    return [_machine(members, now) for members in machines.values()]


def _machine(members: list[ClassAd], now: float) -> ClassAd:
    def total(name: str, among: list[ClassAd]) -> float:
        return sum(slot.real(name, now, 0) for slot in among)

    free = [slot for slot in members if slot.get("State") in ("Unclaimed", "Owner")]
    job_slots = [slot for slot in members if slot.get("PartitionableSlot") is not True]
    # A partitionable slot with nothing left to give says nothing of how the machine is used.
    informative = job_slots + [slot for slot in members if slot.get("PartitionableSlot") and slot.get("Cpus")]
    codes = [activity_code.text(slot, now) or "##" for slot in informative or members]
    machine = ClassAd(parent=members[0])
    machine.update({f"TotalSlot{name}": total(name, members) for name in ("Cpus", "Memory")})
    machine.update({name: total(name, free) for name in ("Cpus", "Memory")})
    machine["TotalSlotGPUs"] = total("GPUs", members) or UNDEFINED
    machine["NumDynamicSlots"] = len(job_slots)
    machine["CpuLoad"] = total("LoadAvg", members) / max(machine["TotalSlotCpus"], 1)
    machine["StateCode"] = "".join(
        each[0] if len(set(each)) == 1 else "*" for each in zip(*codes, strict=False)
    )
    machine["MaxSlotMemory"] = max((slot.real("Memory", now, 0) for slot in job_slots), default=UNDEFINED)
    return machine


def _job_counts(prefix: str) -> list[Column]:
    counts = {"RunningJobs": 11, "IdleJobs": 10, "HeldJobs": 10}
    names = [_text("Name", "Name", -15), _text("Machine", "Machine", -12)]
    return [*names, *(_integer(name, prefix + name, width) for name, width in counts.items())]


def schedds() -> View:
    widths = {"TotalRunningJobs": 17, "TotalIdleJobs": 18, "TotalHeldJobs": 18}
    return View("Scheduler", Table(_job_counts("Total")), _sums(None, widths, 14))


def running_schedds() -> View:
    columns = [
        _text("Name", "Name", -15),
        _integer("TotalJobs", "TotalJobAds", 9),
        _integer("Shadows", "TotalRunningJobs", 7),
        _integer("ActiveDAGs", "TotalSchedulerJobsRunning", 10),
        _integer("IdleDAGs", "TotalSchedulerJobsIdle", 8),
        _integer("RcntDone", "RecentJobsCompleted", 8, "?"),
        _integer("RcntStart", "RecentJobsStarted", 9, "?"),
    ]
    return View("Scheduler", Table(columns))


def submitters() -> View:
    widths = {"RunningJobs": 11, "IdleJobs": 10, "HeldJobs": 10}
    return View("Submitter", Table(_job_counts("")), _sums(plain("Name"), widths, 9))


def masters() -> View:
    columns = [
        _text("Name", "Name", -12),
        Column("Version", defined("CondorVersion", version_of), -14),
        _integer("Cpus", "DetectedCpus", 4, "?"),
        Column("Memory  ", number("DetectedMemory", lambda mib: units.size(mib * 2**20)), 10, absent="?"),
        Column("Uptime    ", since("DaemonStartTime"), 13),
    ]
    return View("DaemonMaster", Table(columns))


def negotiators() -> View:
    counts = {"Slots": "TotalSlots", "Submitrs": "ActiveSubmitterCount", "Schedds": "NumSchedulers"}
    counts |= {"Jobs": "NumJobsConsidered", "Matches": "Matches", "Rejections": "Rejections"}
    columns = [
        _text("Name", "Name", -12),
        Column("LastCycleEnd", number("LastNegotiationCycleEnd0", units.date), 12, absent="?"),
        _integer("(Sec)", "LastNegotiationCycleDuration0", 5, "?"),
        *(_integer(heading, f"LastNegotiationCycle{name}0", 7, "?") for heading, name in counts.items()),
    ]
    return View("Negotiator", Table(columns))


def collectors() -> View:
    counts = [_integer(name, name, 8, "?") for name in ("RunningJobs", "IdleJobs", "HostsTotal")]
    return View("Collector", Table([_text("Name", "Name", -28), _text("Machine", "Machine", -18), *counts]))


def everything() -> View:
    target = _text("TargetType", "TargetType", -18)._replace(absent="None")
    return View("Any", Table([_text("MyType", "MyType", -18), target, _text("Name", "Name", -41)]))
