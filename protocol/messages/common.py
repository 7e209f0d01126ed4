"""What all messages have in common, and the values that several of them carry."""

from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from roost.base.text import printable

WireAd = dict[str, Any]
"""A ClassAd in transit: see `ClassAd.to_wire`."""

WHOLE_CLUSTER = -1


class Message(Struct, tag=True, tag_field="_kind", array_like=True, gc=False):
    """On the wire, an array of the class's name and its fields. New fields go last, with a default."""

    can_wait: ClassVar[bool] = False
    """True if another message usually follows within a moment, so that the two can share a packet."""


class WireRecord(Struct, array_like=True, gc=False):
    """A value inside a message."""


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return str(self.cluster) if self.proc == WHOLE_CLUSTER else f"{self.cluster}.{self.proc}"


class RunId(NamedTuple):
    """One attempt at a job, among those of one schedd."""

    cluster: int
    proc: int
    attempt: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}#{self.attempt}"


class Failure(WireRecord):
    """Why a job must be held, with HTCondor's hold code and subcode."""

    reason: str
    code: int
    subcode: int = 0

    def __post_init__(self) -> None:
        self.reason = printable(self.reason)


class Blob(NamedTuple):
    """A file's content in a file store."""

    digest: str
    size: int


class Bundle(WireRecord):
    """Files on their way to or from a sandbox. Only `roost.transfer` looks inside."""

    pack: bytes = b""
    """Names, modes and the content of small files."""
    blobs: list[Blob] = []
    """The content of large files, and the parts of a pack that is too large for a message."""
    size: int = 0
    credentials: dict[str, bytes] = {}
    """By name, the content of a job's credential files, which must reach no store and no log."""

    def __repr__(self) -> str:
        return f"Bundle({self.pack!r}, {self.blobs}, {self.size}, credentials={list(self.credentials)})"


class Refusal(Message):
    """The answer to a request that was not carried out. Nothing has changed."""

    problem: str
    hint: str = ""


class Done(Message):
    """The answer to a request that has no other result."""
