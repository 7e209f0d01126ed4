"""Submitters' usage and priority settings on disk: one small file, replaced whole."""

from pathlib import Path

import msgspec

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.matching.negotiation.fair_share.accountant import UsageRecord
from roost.protocol.core import Action

FORMAT = 1


class SaveUsage(Action):
    usage_records: dict[str, UsageRecord]
    must_succeed: bool = False
    """True if a reply will report the change as saved. A periodic save may fail without stopping matching."""


class _Header(msgspec.Struct):
    format: int


class _Contents(_Header):
    submitters: dict[str, UsageRecord]


class UsageStore:
    def __init__(self, folder: str) -> None:
        self._file = Path(folder, "usage.json")

    def load(self) -> dict[str, UsageRecord]:
        if not self._file.exists():
            return {}
        data = self._file.read_bytes()
        try:
            if (found := msgspec.json.decode(data, type=_Header).format) != FORMAT:
                raise UserError(
                    f"{self._file} has format {found}, and this version of Roost reads format {FORMAT}.",
                    outcome="The file was left as it is.",
                    hint="Run the version of Roost that wrote it.",
                )
            return msgspec.json.decode(data, type=_Contents).submitters
        except msgspec.DecodeError as error:
            raise UserError(
                f"{self._file} is damaged: {error}.",
                hint="Restore it, or remove it to start with no past usage and default priority factors.",
            ) from None

    def save(self, usage_records: dict[str, UsageRecord]) -> None:
        replace_file(self._file, msgspec.json.encode(_Contents(FORMAT, usage_records)))
