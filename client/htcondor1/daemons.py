"""Version 1's Collector, Negotiator, Startd and SecMan."""

from typing import Any, Self

from .. import classad2, htcondor2
from ..htcondor2.unsupported import NO_TOKENS, unsupported
from .adapter import adapted, adapted_class
from .errors import HTCondorLocateError
from .schedd import QueryIterator


@adapted_class
class Collector(htcondor2.Collector):
    def locate(self, daemon_type: htcondor2.DaemonType, name: str | None = None) -> classad2.ClassAd:
        if (ad := super().locate(daemon_type, name or None)) is None:
            raise HTCondorLocateError(f"Unable to find daemon: {name or daemon_type.name}")
        return ad


@adapted_class
class Negotiator(htcondor2.Negotiator):
    """The selected pool's negotiator."""


@adapted_class
class Startd(htcondor2.Startd):
    def history(self, *arguments: Any, **keywords: Any) -> Any:
        return QueryIterator(super().history(*arguments, **keywords))


class SecMan:
    """Roost has no security sessions, so there are none to tag, configure or forget."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None: ...

    def invalidateAllSessions(self) -> None: ...

    def setTag(self, tag: str) -> None: ...

    def setConfig(self, key: str, value: str) -> None: ...

    @adapted
    def ping(self, ad: classad2.ClassAd | str, command: str = "DC_NOP") -> classad2.ClassAd:
        return htcondor2.ping(ad, command)

    setToken = setPoolPassword = setGSICredential = unsupported(NO_TOKENS)
    getCommandString = unsupported("Roost's messages have no command numbers.")
