"""Whether a job could use a slot that is busy now."""

from roost.classads import ClassAd, spent

from ..clock import stamp_clock
from ..match import obstacle
from ..resources import restored
from .search.match_cache import EVALUATION_UNITS, JobProfile
from .search.slot_index import IndexedSlot
from .slots import Slots


def suits(slots: Slots, profile: JobProfile, host: IndexedSlot, now: float) -> bool:
    """Whether the job would fit a static or partitionable slot if that had no claims."""
    if host.bit & (profile.barred | profile.cramped):
        return False
    if host.bit & profile.suited:
        return True
    divisible = host.bit & slots.partitionable
    tests = [term for term in profile.tests if not (divisible and term.question.reads_resources)]
    if not profile.passes(tests, host, now):
        if not host.bit & profile.barred:
            profile.cramped |= host.bit
        return False
    before, children = spent(), slots.children(host)
    fits = not divisible or fits_after(profile.job, host.advertised, children, now)
    if fits:
        profile.suited |= host.bit
    else:
        profile.cramped |= host.bit
    profile.waste(spent() - before + EVALUATION_UNITS * min(len(children), 100), fruitful=fits)
    return fits


def fits_after(job: ClassAd, host: ClassAd, leaving: list[IndexedSlot], now: float) -> bool:
    """Whether the job would fit a partitionable slot once these dynamic slots have returned to it."""
    ad = restored(host, [slot.ad for slot in leaving], now)
    stamp_clock(ad, now)
    return obstacle(job, ad, now) is None
