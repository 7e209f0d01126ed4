"""What the core may ask about the jobs that have left the queue, as of the last commit."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from roost.protocol.messages.requests import Selection

from .history_prefilter import HistoryPrefilter
from .records import HistoryEntry


class History(Protocol):
    def entries(
        self,
        selection: Selection,
        after: int | None,
        forwards: bool,
        prefilter: HistoryPrefilter | None = None,
    ) -> Iterator[HistoryEntry]:
        """At least those that the selection's ids and owners name, by the order in which they left.

        Those that a sieve rules out are left out, but for one now and then to show how far the search is.
        """

    def outcomes(self, cluster: int) -> Sequence[tuple[int, bool]]:
        """For each job of the cluster, its proc and whether it succeeded."""
