"""The Python API. docs/reference/python.md is its manual.

    from roost.client import TemporaryPool

    with TemporaryPool() as pool:
        (job,) = pool.wait(pool.submit({"executable": "/bin/true"}))
        assert job.succeeded

Every command imports this package, so each of its names is loaded only when it is first used.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..config.errors import UserError as UserError
    from ..jobs.events import Code as Code
    from ..jobs.events import JobEvent as JobEvent
    from ..jobs.status import Status as Status
    from ..protocol.message import JobId as JobId
    from .asynchronous import AsyncClient as AsyncClient
    from .asynchronous import AsyncTemporaryPool as AsyncTemporaryPool
    from .blocking import Client as Client
    from .connection import NoPool as NoPool
    from .pool import Refused as Refused
    from .results import Ad as Ad
    from .results import Cluster as Cluster
    from .results import Job as Job
    from .temporary import TemporaryPool as TemporaryPool
    from .waiting import EventsMissed as EventsMissed
    from .waiting import JobHeld as JobHeld
    from .waiting import WaitTimeout as WaitTimeout

_HOMES = {
    "Ad": ".results",
    "AsyncClient": ".asynchronous",
    "AsyncTemporaryPool": ".asynchronous",
    "Client": ".blocking",
    "Cluster": ".results",
    "Code": "..jobs.events",
    "EventsMissed": ".waiting",
    "Job": ".results",
    "JobEvent": "..jobs.events",
    "JobHeld": ".waiting",
    "JobId": "..protocol.message",
    "NoPool": ".connection",
    "Refused": ".pool",
    "Status": "..jobs.status",
    "TemporaryPool": ".temporary",
    "UserError": "..config.errors",
    "WaitTimeout": ".waiting",
}

if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any misspelt name.
    __all__ = list(_HOMES)

    def __getattr__(name):
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__():
        return __all__
