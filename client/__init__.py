"""The Python API. docs/reference/python.md is its manual.

    from roost.client import TemporaryPool

    with TemporaryPool() as pool:
        (job,) = pool.wait(pool.submit({"executable": "/bin/true"}))
        assert job.succeeded

Every command imports this package, so each of its names is loaded only when it is first used.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roost.base.errors import UserError as UserError
    from roost.jobs.events import Code as Code
    from roost.jobs.events import JobEvent as JobEvent
    from roost.jobs.status import Status as Status
    from roost.protocol.messages.common import JobId as JobId

    from .api.asynchronous import AsyncClient as AsyncClient
    from .api.asynchronous import AsyncTemporaryPool as AsyncTemporaryPool
    from .api.blocking import Client as Client
    from .api.results import Ad as Ad
    from .api.results import Cluster as Cluster
    from .api.results import Job as Job
    from .api.temporary import TemporaryPool as TemporaryPool
    from .api.waiting import EventsMissed as EventsMissed
    from .api.waiting import JobHeld as JobHeld
    from .api.waiting import WaitTimeout as WaitTimeout
    from .pool import Refused as Refused
    from .reports.usage import UsageReport as UsageReport
    from .transport.connection import NoPool as NoPool

_MODULE_OF_NAME = {
    "Ad": ".api.results",
    "AsyncClient": ".api.asynchronous",
    "AsyncTemporaryPool": ".api.asynchronous",
    "Client": ".api.blocking",
    "Cluster": ".api.results",
    "Code": "roost.jobs.events",
    "EventsMissed": ".api.waiting",
    "Job": ".api.results",
    "JobEvent": "roost.jobs.events",
    "JobHeld": ".api.waiting",
    "JobId": "roost.protocol.messages.common",
    "NoPool": ".transport.connection",
    "Refused": ".pool",
    "Status": "roost.jobs.status",
    "TemporaryPool": ".api.temporary",
    "UsageReport": ".reports.usage",
    "UserError": "roost.base.errors",
    "WaitTimeout": ".api.waiting",
}

if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any misspelt name.
    __all__ = list(_MODULE_OF_NAME)

    def __getattr__(name):
        from importlib import import_module

        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF_NAME[name], __name__), name)

    def __dir__():
        return __all__
