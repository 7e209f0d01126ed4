"""The allocations that have been requested, as one file that is replaced whole."""

import os
from typing import Literal

from msgspec import DecodeError, Struct, json

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError

from .sources import Source

FORMAT = 1
_FILE = "allocations.json"

Phase = Literal["new", "queued", "running", "ended"]


class Allocation(Struct):
    """One job in an engine's queue. It keeps its source's settings, so it can be cancelled after those go."""

    name: str
    source: Source
    host: str = ""
    phase: Phase = "new"
    """`new` until its submit command has succeeded, and `running` once its node has joined."""
    is_cancelled: bool = False
    has_worked: bool = False
    """True once a job has exited on its node, or the node has stayed busy for a while."""
    id: str = ""
    status: str = ""

    @property
    def is_wanted(self) -> bool:
        return self.phase != "ended" and not self.is_cancelled


class Records(Struct):
    prefix: str
    """How the names of this pool's allocations begin. It tells them from those of the user's other pools."""
    serial: int = 0
    allocations: dict[str, Allocation] = {}
    format: int = FORMAT

    def live(self) -> list[Allocation]:
        return [each for each in self.allocations.values() if each.phase != "ended"]


class _Header(Struct):
    format: int


def load_records(folder: str) -> Records:
    path = os.path.join(folder, _FILE)
    try:
        with open(path, "rb") as file:
            data = file.read()
        if json.decode(data, type=_Header).format > FORMAT:
            raise UserError(f"{path} was written by a newer release of Roost.", hint="Use that release.")
        return json.decode(data, type=Records)
    except FileNotFoundError:
        return Records(f"roost-{os.urandom(3).hex()}-")
    except DecodeError as error:
        raise UserError(
            f"{path} is damaged: {error}.",
            hint="Cancel the allocations named roost-* yourself, and delete it.",
        ) from None


def save_records(folder: str, records: Records) -> None:
    replace_file(os.path.join(folder, _FILE), json.encode(records), 0o600)
