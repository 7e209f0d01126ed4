"""The DAG's own job: the counts that go into its ad, and the requests that users leave there."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from roost.classads import ClassAd
from roost.client.pool import Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.dag import control
from roost.jobs.dag.control import THROTTLE_ATTRIBUTES, Mode
from roost.jobs.status import Status
from roost.protocol.core import NEVER
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from .. import effects as fx
from ..core import Dagman
from ..settings import within_pool_limits
from .status_formats import job_attributes

UPDATE_INTERVAL_S = 0.25
POLL_INTERVAL_S = 1.0

_REQUEST_ATTRIBUTES = (control.REQUEST, control.MODE, control.REASON, *THROTTLE_ATTRIBUTES.values())


class DagmanJob:
    """The DAGMan job in the queue. A DAGMan run by hand has none: `ad` is empty and nothing is published."""

    def __init__(self, pool: Pool, log: Callable[[str], None]) -> None:
        cluster, _, proc = os.environ.get("CONDOR_ID", "0.0").partition(".")
        self.id = JobId(int(cluster), int(proc))
        self._pool = pool
        self.ad = next(pool.jobs(Selection([self.id])), ClassAd()).flattened()
        self.is_removed = self.ad.get(attr.JOB_STATUS) == Status.REMOVED
        """True if the job was removed before this process began, which then only cleans up."""
        self.mode = Mode.RUN
        self.next_poll = 0.0
        self.unpublished: dict[str, object] = {}
        """Attributes to set with the next counts."""
        self._log = log
        self._request = ""
        self._published: dict[str, int] = {}
        self._next_update = 0.0

    def due_at(self, core: Dagman) -> float:
        """When the job's ad next needs an update, by time.monotonic()."""
        if self.unpublished:
            return 0.0
        return NEVER if job_attributes(core) == self._published else self._next_update

    def poll(self, core: Dagman) -> list[fx.Event]:
        """Read `mode` and the throttles from the ad. The next `publish` confirms that they are in force."""
        self.next_poll = time.monotonic() + POLL_INTERVAL_S
        ad = next(self._pool.jobs(Selection([self.id]), _REQUEST_ATTRIBUTES), ClassAd())
        self.mode = next((mode for mode in Mode if mode == ad.get(control.MODE)), Mode.RUN)
        if (request := ad.string(control.REQUEST, 0, "")) != self._request:
            self._request = self.unpublished[control.REQUEST_DONE] = request
            if reason := ad.string(control.REASON, 0, ""):
                self._log(f"{self.mode.title()} reason: {' '.join(reason.split())}")
        limits = core.limits._asdict()
        asked = {field: ad.integer(name, 0, limits[field]) for field, name in THROTTLE_ATTRIBUTES.items()}
        granted = within_pool_limits(asked, self._pool.config)
        for field, name in THROTTLE_ATTRIBUTES.items():
            if granted[field] not in (asked[field], 0):
                self._log(f"WARNING: {name} is {granted[field]}, the pool's limit, and not {asked[field]}.")
            if self.ad and ad.get(name) != granted[field]:
                self.unpublished[name] = granted[field]
        return [fx.Throttle(granted)] if granted.items() - limits.items() else []

    def publish(self, core: Dagman) -> None:
        values, self.unpublished = self.unpublished | {"DAG_AdUpdateTime": int(self._pool.now)}, {}
        self._published, self._next_update = job_attributes(core), time.monotonic() + UPDATE_INTERVAL_S
        with suppress(Refused):
            self._pool.edit(Selection([self.id]), values | self._published)
