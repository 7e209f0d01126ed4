"""The pause that the pool's settings give a job between two runs. It is on the pool's clock."""

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import Universe

from ..queue.job import Job
from ..settings import ScheddSettings

EXPIRATION = "JobCoolDownExpiration"
MAX_COOL_DOWN_S = 2**31


def begin_cool_down(job: Job, settings: ScheddSettings, has_exited: bool, now: float) -> None:
    """Call this for a job that is idle again after a run."""
    seconds = _after_exit(job.ad, settings, now) if has_exited else _after_vacate(job.ad, settings, now)
    if seconds > 0:
        job.add("NumJobCoolDowns", 1)
        job.ad[EXPIRATION] = int(now) + seconds


def _after_exit(job: ClassAd, settings: ScheddSettings, now: float) -> int:
    is_failed = job.lookup("jobuniverse") == Universe.SCHEDULER and job.integer(attr.EXIT_CODE, now, 0) != 0
    return settings.scheduler_cool_down_s if is_failed else 0


def _after_vacate(job: ClassAd, settings: ScheddSettings, now: float) -> int:
    if settings.vacate_cool_down is None:
        return 0
    seconds = ClassAd({"CoolDown": settings.vacate_cool_down}, job).integer("CoolDown", now, 0)
    return min(seconds, MAX_COOL_DOWN_S)
