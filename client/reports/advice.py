"""The request_* lines under which every job of a batch would have fitted."""

from dataclasses import dataclass
from math import ceil, floor, log2

from roost.jobs.overuse import HEADROOM
from roost.matching.explain.wording import request_line, size
from roost.protocol.messages.usage import Totals

MIN_MEMORY_MIB = 128
"""A short job may end before a peak below this is seen."""
MIN_DISK_MIB = 32
OUTGROWN_FACTOR = 2
"""A job that was stopped at its request needs an unknown amount more."""
CORES_SLACK = 0.25


@dataclass(frozen=True)
class Advice:
    """What to request for one program of a batch. The `notes` say how far to trust the `lines`."""

    batch: str
    program: str
    notes: list[str]
    lines: list[str]


def advise(batch: str, program: str, totals: Totals, succeeded: int) -> Advice | None:
    """`totals` includes the jobs that have not ended. There is no advice if no job has been measured."""
    sizes = {
        "memory": (totals.max_memory_mib, totals.max_outgrown_memory_mib, MIN_MEMORY_MIB, 1),
        "disk": (totals.max_disk_mib, totals.max_outgrown_disk_mib, MIN_DISK_MIB, 1024),
    }
    notes, lines = [], []
    for resource, (peak_mib, outgrown_mib, least_mib, units_per_mib) in sizes.items():
        if outgrown_mib:
            amount = size(ceil(outgrown_mib), "MB")
            notes.append(f"A job was stopped at its {amount} of {resource}, so this figure is a guess.")
        if peak_mib or outgrown_mib:
            wanted_mib = max(peak_mib * HEADROOM, outgrown_mib * OUTGROWN_FACTOR, least_mib)
            lines.append(request_line(resource, _rounded_up(wanted_mib) * units_per_mib))
    if not lines:
        return None
    if not succeeded:
        notes.append("No job has succeeded, and one that does may need more.")
    cores = request_line("cpus", max(1, ceil(totals.max_cores - CORES_SLACK)))
    return Advice(batch, program, notes, [cores, *lines])


def _rounded_up(mib: float) -> int:
    """A round size, less than an eighth above this one."""
    step: int = 2 ** (floor(log2(mib)) - 3)
    step = max(step, 1024) if mib > 8192 else step
    return ceil(mib / step) * step
