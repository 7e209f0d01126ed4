"""What the core may ask about the jobs that have left the queue, as of the last commit."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from roost.protocol.messages.requests import Selection

from .history_prefilter import HistoryPrefilter
from .records import HistoryEntry
from .usage_tables import UsageTables


class History(Protocol):
    """Read access to the history. `QueueStore` implements it."""

    usage: UsageTables

    def entries(
        self,
        selection: Selection,
        after: int | None,
        forwards: bool,
        prefilter: HistoryPrefilter | None = None,
        epoch_types: Sequence[str] = (),
    ) -> Iterator[HistoryEntry]:
        """Yield at least the jobs that the selection's ids and owners name, in the order of leaving.

        Entries that the prefilter rules out are skipped, but for an occasional one that shows progress.
        With `epoch_types`, the entries are the epoch history's records of those types.
        """

    def serial_before(self, cluster: int) -> int:
        """The place in the history up to which every job is of an earlier cluster."""

    def outcomes(self, cluster: int) -> Sequence[tuple[int, bool]]:
        """For each job of the cluster, its proc and whether it succeeded."""
