"""The unit of a workload: jobs that are submitted together, as one cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.protocol.messages.common import WireAd


class Batch(NamedTuple):
    source: str
    """The file that describes the jobs."""
    owner: str
    after_s: float
    """The time of submission, counted from the start of the simulation."""
    shared: WireAd
    procs: list[WireAd]
    names: Sequence[str] = ()
    """What the report calls its jobs, if not by their new ids."""
