"""Matchmaking: ads reach the negotiator through the collector; schedds send it demand and get matches."""

from ..addresses import Address
from .common import Message, WireAd, WireRecord


class Advertise(Message):
    """A daemon's changed ads. The collector forgets them all when the session ends."""

    shared: WireAd | None
    """What all of the daemon's ads inherit. None: unchanged."""
    ads: dict[str, WireAd] = {}
    """By Name. Each replaces the last one of that name."""
    gone: list[str] = []
    settled: list[str] = []
    """Claims that a startd has granted or refused, and that these ads therefore account for."""
    refused: list[str] = []
    """Those of `settled` that were refused."""


class QueryNodeAds(Message):
    """Ask the collector for all slots, in the short form in which nodes send them. Answered by NodeAds."""

    after: str = ""


class NodeAds(Message):
    nodes: list[Advertise]
    now: float
    next_after: str = ""


class NodeChanged(Message):
    """From the collector to the negotiator, starting in each session with every node as it stands."""

    node: Address
    change: Advertise


class NodeGone(Message):
    node: Address


class ClockIs(Message):
    """From the collector: the pool's clock is this far ahead of the real one. Answered by ClockSeen."""

    offset_s: float


class ClockSeen(Message):
    offset_s: float


class SignificantAttributes(Message):
    """The job attributes that machines and the negotiator read. First in a session, and it only grows."""

    version: int
    names: list[str]


class ResourceRequest(WireRecord):
    """One autocluster: jobs of one submitter that no expression in the pool can tell apart."""

    id: int
    count: int
    """How many more slots it wants. Zero withdraws it, and its ad is sent again if it returns."""
    ad: WireAd | None = None
    """Sent once: the significant attributes and all that they, Requirements and Rank read."""
    submitter: str = ""
    priority: int = 0
    first_job: tuple[int, int] = (0, 0)
    """Orders requests of equal priority."""
    queue: str = ""
    """The jobs' named queue. Sent with the ad."""


class Match(WireRecord):
    """A claim. It counts against its submitter and its limits until the schedd reports it closed."""

    claim: str
    request: int
    node: Address
    slot: str
    submitter: str
    weight: float = 1.0
    limits: dict[str, float] = {}
    preempts: str = ""
    """The claim on `slot` that must make way. The schedd passes it on in RequestClaim."""


class Demand(Message):
    """What has changed at a schedd. Counts allow for the first `matches_seen` matches of this session."""

    version: int
    """The version of the `SignificantAttributes` that the requests were formed with."""
    matches_seen: int
    requests: list[ResourceRequest] = []
    closed: list[str] = []
    held: list[Match] = []
    """In a session's first Demand: the claims that the schedd already has."""
    capacities: dict[str, int] = {}
    """For every queue that has a limit, how many more matches its requests may get between them."""


class Matches(Message):
    """From the negotiator to a schedd: the new matches for its requests."""

    matches: list[Match]


class Unmatched(Message):
    """From the negotiator to a schedd: the requests that a cycle left waiting, each with the reason."""

    reasons: dict[int, str]


class Yield(Message):
    """Start no more jobs on these claims: a job with a better right is waiting for what they hold."""

    claims: list[str]
