"""The actions that the startd's core asks of its shell, and the events that the shell reports back.

The real shell runs processes; a simulator need only answer `Execute` with two `RunReported`s and obey `Stop`.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from roost.classads import ClassAd
from roost.protocol.addresses import Address
from roost.protocol.core import Action, Event
from roost.protocol.messages.claims import (
    ChirpAnswer,
    PeekRun,
    RunCheckpointed,
    RunEnded,
    RunNotice,
    RunOutput,
    RunPaused,
    RunStarted,
    RunUpdate,
)
from roost.protocol.messages.common import Bundle, RunId

RunReport = RunStarted | RunUpdate | RunPaused | RunOutput | RunCheckpointed | RunNotice | RunEnded


class MachineFacts(NamedTuple):
    """What is found out about the machine before its core is made."""

    free_disk_kib: int = 2**30
    inventories: Mapping[str, ClassAd] = MappingProxyType({})
    """By resource, what its inventory command printed."""
    hardware: Mapping[str, object] = MappingProxyType({})
    """Attributes such as has_avx2."""
    url_attributes: Mapping[str, object] = MappingProxyType(
        {"HasFileTransferPluginMethods": "file,http,https"}
    )
    """What the node advertises of its URL schemes. The shell updates it when the settings change."""
    confinement: Mapping[str, str] = MappingProxyType({})
    """Attributes that say what confines jobs. The shell keeps them current as the settings change."""


class RunKey(NamedTuple):
    schedd: Address
    run: RunId


class Execute(Action):
    """Bring a run's inputs, run it and gather its outputs. Reported by RunStarted and, always, RunEnded."""

    key: RunKey
    job: ClassAd
    slot: ClassAd
    """The slot's ad. It is never changed afterwards, and is the same object until the slot changes."""
    inputs: Bundle | None


class Stop(Action):
    """Continue the run's processes and signal the first. Unless it had exited, the run ends as EVICTED."""

    key: RunKey
    signal: int | None
    """None kills all the processes."""
    keep_state: bool
    trim_streams: bool = False
    """The job wrote too much, so only the two ends of its stdout and stderr are sent."""
    send_outputs: bool = False
    cause: Literal["evict", "hold", "remove"] = "evict"
    """The word for the job's exit hook."""


class AnswerChirp(Action):
    """Give a schedd's answer to the job that waits for it."""

    schedd: Address
    answer: ChirpAnswer


class Pause(Action):
    """Stop or continue a started run's processes. Reported by RunPaused."""

    key: RunKey
    paused: bool


class PeekFile(Action):
    """Send the schedd its RunPeeked."""

    key: RunKey
    request: PeekRun


class SaveResult(Action):
    """Put a result on disk, for the core that is made after a restart."""

    schedd: Address
    result: RunEnded


class DeleteResult(Action):
    """Delete all that is left of an ended run."""

    key: RunKey


class RunReported(Event):
    """A report on a run, in the form in which the core passes it on."""

    schedd: Address
    message: RunReport


class MachineMeasured(Event):
    """The machine's load, idle times and disk, as just measured."""

    load: float
    keyboard_idle_s: int
    console_idle_s: int
    disk_kib: int = 0
    """The size of the sandboxes' disk, or 0 if it is unknown."""
    free_disk_kib: int = 0


class DiskIsShort(Event):
    """The sandboxes' disk is nearly full. The runs' DiskUsage has just been reported."""


class Leaving(Event):
    """As `Shutdown`, with a reason for the jobs and the seconds that they get to end."""

    reason: str
    vacate_s: float


class CronPublished(Event):
    """What a STARTD_CRON program printed. It replaces the last from the same source."""

    source: str
    attributes: ClassAd
    slot_ids: tuple[int, ...] = ()
    """Empty means all slots."""
