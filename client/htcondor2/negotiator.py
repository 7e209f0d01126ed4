"""Negotiator: submitters' priorities and usage, as condor_userprio has them."""

from typing import Any

from roost.classads import unparse
from roost.protocol.messages.requests import SetPriority

from ..classad2 import ClassAd
from .session import selected, translated
from .unsupported import unsupported


class Negotiator:
    """The selected pool's negotiator, of which there is one."""

    @translated()
    def __init__(self, location: ClassAd | None = None) -> None:
        self._client = selected()

    @translated()
    def getPriorities(self, rollup: bool = False) -> list[ClassAd]:
        with self._client.borrow() as pool:
            return list(map(ClassAd, pool.priorities()))

    @translated()
    def getResourceUsage(self, user: str) -> list[ClassAd]:
        """The name of each slot that the submitter has claimed, and since when."""
        theirs = f"(AccountingGroup ?: RemoteUser) == {unparse(_checked(user))}"
        with self._client.borrow() as pool:
            slots = pool.ads("Machine", theirs, ["Name", "EnteredCurrentState"])
        return [ClassAd({"Name": slot["Name"], "StartTime": slot["EnteredCurrentState"]}) for slot in slots]

    def setPriority(self, user: str, priority: float) -> None:
        self._set(_checked(user), "priority", priority)

    def setFactor(self, user: str, factor: float) -> None:
        if factor < 1:
            raise ValueError("a priority factor must be at least 1")
        self._set(_checked(user), "factor", factor)

    def setCeiling(self, user: str, ceiling: int) -> None:
        self._set(_checked(user), "ceiling", ceiling)

    def setUsage(self, user: str, usage: float) -> None:
        self._set(_checked(user), "usage", usage)

    def resetUsage(self, user: str) -> None:
        self._set(_checked(user), "reset")

    def resetAllUsage(self) -> None:
        self._set("", "reset_all")

    def deleteUser(self, user: str) -> None:
        self._set(_checked(user), "delete")

    setBeginUsage = setLastUsage = unsupported("Roost records the times of usage itself. See resetUsage.")

    @translated()
    def _set(self, submitter: str, what: Any, value: float = 0.0) -> None:
        with self._client.borrow() as pool:
            pool.set_priority(SetPriority(submitter, what, float(value)))


def _checked(user: str) -> str:
    if "@" not in user:
        raise ValueError(f"{user} is not a submitter's full name, such as ada@example.org")
    return user
