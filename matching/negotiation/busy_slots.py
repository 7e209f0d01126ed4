"""Whether a job could use a slot that is busy now."""

from roost.classads import ClassAd, spent

from ..clock import stamp_clock
from ..match import obstacle
from ..resources import restored
from .search.match_cache import EVALUATION_UNITS, JobProfile
from .search.slot_index import IndexedSlot
from .slots import Slots


def could_use(slots: Slots, profile: JobProfile, base_slot: IndexedSlot, now: float) -> bool:
    """Whether the job would fit a static or partitionable slot if that had no claims."""
    if base_slot.bit & (profile.incompatible | profile.too_small):
        return False
    if base_slot.bit & profile.usable:
        return True
    is_partitionable = base_slot.bit & slots.partitionable
    tests = [term for term in profile.tests if not (is_partitionable and term.criterion.reads_resources)]
    if not profile.passes(tests, base_slot, now):
        if not base_slot.bit & profile.incompatible:
            profile.too_small |= base_slot.bit
        return False
    before, children = spent(), slots.children(base_slot)
    fits = not is_partitionable or fits_after(profile.job, base_slot.advertised, children, now)
    if fits:
        profile.usable |= base_slot.bit
    else:
        profile.too_small |= base_slot.bit
    profile.charge(spent() - before + EVALUATION_UNITS * min(len(children), 100), productive=fits)
    return fits


def fits_after(job: ClassAd, base_slot: ClassAd, leaving: list[IndexedSlot], now: float) -> bool:
    """Whether the job would fit a partitionable slot once these dynamic slots have returned to it."""
    ad = restored(base_slot, [slot.ad for slot in leaving], now)
    stamp_clock(ad, now)
    return obstacle(job, ad, now) is None
