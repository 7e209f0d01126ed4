"""The DAG's own job: the counts that go into its ad, and the throttles that condor_qedit may change there."""

import os
import time
from contextlib import suppress

from roost.classads import ClassAd
from roost.client.pool import Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.core import NEVER
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from ..core import Dagman
from ..effects import Throttle
from .status_formats import THROTTLE_ATTRIBUTES, job_attributes

UPDATE_INTERVAL_S = 0.25


class DagmanJob:
    """The DAGMan job in the queue. A DAGMan run by hand has none: `ad` is empty and nothing is published."""

    def __init__(self, pool: Pool) -> None:
        cluster, _, proc = os.environ.get("CONDOR_ID", "0.0").partition(".")
        self.id = JobId(int(cluster), int(proc))
        self._pool = pool
        self.ad = next(pool.jobs(Selection([self.id])), ClassAd()).flattened()
        self.is_removed = self.ad.get(attr.JOB_STATUS) == Status.REMOVED
        """True if the job was removed before this process began, which then only cleans up."""
        self._published: dict[str, int] = {}
        self._next_update = 0.0

    def due_at(self, core: Dagman) -> float:
        """When the job's ad next needs an update, by time.monotonic()."""
        return NEVER if job_attributes(core) == self._published else self._next_update

    def edited_throttles(self, core: Dagman) -> Throttle | None:
        ads = self._pool.jobs(Selection([self.id]), list(THROTTLE_ATTRIBUTES.values()))
        ad, limits = next(ads, ClassAd()), core.limits._asdict()
        asked = {field: ad.integer(name, 0, limits[field]) for field, name in THROTTLE_ATTRIBUTES.items()}
        changed = {field: max(value, 0) for field, value in asked.items() if value != limits[field]}
        return Throttle(changed) if changed else None

    def publish(self, core: Dagman) -> None:
        values: dict[str, int] = {"DAG_AdUpdateTime": int(self._pool.now)}
        if not self._published:
            limits = core.limits._asdict()
            values |= {
                name: limits[field] for field, name in THROTTLE_ATTRIBUTES.items() if name not in self.ad
            }
        self._published, self._next_update = job_attributes(core), time.monotonic() + UPDATE_INTERVAL_S
        with suppress(Refused):
            self._pool.edit(Selection([self.id]), values | self._published)
