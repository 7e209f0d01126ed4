"""Jobs that arrive together."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.protocol.messages.common import WireAd


class Batch(NamedTuple):
    source: str
    """The file that it is from."""
    owner: str
    after_s: float
    """When it is submitted, counted from the start."""
    shared: WireAd
    procs: list[WireAd]
    names: Sequence[str] = ()
    """What the report calls its jobs, if not by their new ids."""
