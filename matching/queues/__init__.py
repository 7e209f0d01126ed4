"""Named queues: which one takes a job, and when its jobs may start and run.

A job is only ever in a queue that runs jobs. Routing happens once, when the job is admitted.
"""

from collections.abc import Iterator

from roost.base.errors import UserError
from roost.classads import UNDEFINED, ClassAd, unparse
from roost.config import Config
from roost.config.access_lists import GroupsOf, system_groups
from roost.config.settings import queues as settings
from roost.config.timezone import zone_of

from .calendar import Calendar
from .queue import QUEUE_ATTRIBUTES, NamedQueue, invalid_setting

__all__ = ["QUEUE_ATTRIBUTES", "Calendar", "NamedQueue", "Queues"]


class Queues:
    """The named queues of QUEUES, with the routing between them."""

    def __init__(self, by_key: dict[str, NamedQueue], default: NamedQueue | None) -> None:
        self._by_key = by_key
        self.default = default

    @classmethod
    def from_config(cls, config: Config, groups_of: GroupsOf = system_groups) -> "Queues":
        by_key: dict[str, NamedQueue] = {}
        if names := config[settings.QUEUES]:
            from .validation import check_names, check_routes, check_spellings

            check_names(config)
            zone = zone_of(config)
            by_key = {name.lower(): NamedQueue(name, config, zone, groups_of) for name in names}
            check_spellings(config, by_key)
            check_routes(config, by_key)
        return cls(by_key, _default(config, by_key))

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def __iter__(self) -> Iterator[NamedQueue]:
        return iter(self._by_key.values())

    def get(self, name: str) -> NamedQueue | None:
        return self._by_key.get(name.lower())

    def admit(self, job: ClassAd, user: str, host: str, now: float) -> NamedQueue | None:
        """The queue in which the job will run. Raises UserError with the rule that refuses it."""
        queue = self._asked_for(job, now)
        if queue is None:
            return None
        if not queue.direct:
            routers = [other.name for other in self if queue in map(self.get, other.routes_to)]
            raise UserError(
                f"The queue {queue.name} takes only routed jobs: QUEUE_{queue.name}_DIRECT is false.",
                hint=f"Submit to {' or '.join(routers)}." if routers else "",
            )
        refusals: dict[NamedQueue, str] = {}
        if destination := self._route(queue, job, user, host, now, refusals):
            return destination
        reasons = "; ".join(filter(None, refusals.values()))
        raise UserError(f"The queue {queue.name} does not take this job from {user} on {host}: {reasons}.")

    def _asked_for(self, job: ClassAd, now: float) -> NamedQueue | None:
        name = job.evaluate("BatchQueue", now)
        if name is UNDEFINED or name == "":
            return self.default
        if isinstance(name, str) and (queue := self.get(name)):
            return queue
        raise UserError(
            f"There is no queue named {unparse(name)}.",
            expected=" or ".join(queue.name for queue in self if queue.direct),
            hint="" if self else "This pool has no named queues (QUEUES is not set): leave out batch_queue.",
        )

    def _route(
        self, queue: NamedQueue, job: ClassAd, user: str, host: str, now: float, tried: dict[NamedQueue, str]
    ) -> NamedQueue | None:
        """Route depth first. `tried` collects each queue's refusal, and prevents a second visit."""
        if queue in tried:
            return None
        is_routed = bool(tried)
        tried[queue] = queue.caller_refusal(user, host) or (is_routed and queue.job_refusal(job, now)) or ""
        if tried[queue]:
            return None
        for name in queue.routes_to:
            if destination := self._route(self._by_key[name.lower()], job, user, host, now, tried):
                return destination
        return None if queue.routes_to else queue


def _default(config: Config, by_key: dict[str, NamedQueue]) -> NamedQueue | None:
    name = config[settings.DEFAULT_QUEUE]
    if not name:
        queue = next((queue for queue in by_key.values() if queue.direct), None)
        if by_key and queue is None:
            raise invalid_setting(
                config, settings.QUEUES, "DIRECT is false for each of them, so none takes a job"
            )
        return queue
    if (queue := by_key.get(name.lower())) is None:
        raise invalid_setting(config, settings.DEFAULT_QUEUE, f"QUEUES does not have {name}")
    if not queue.direct:
        raise invalid_setting(config, settings.DEFAULT_QUEUE, f"QUEUE_{queue.name}_DIRECT is false")
    return queue
