"""HTCondor's protocol for transfer plug-ins: what one is told, and what its exit and its ads mean."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from roost.base.text import printable, split_list
from roost.classads import ClassAd, Expr, ParseError
from roost.classads.formats import read_ads
from roost.jobs.file_transfer import scheme_of, without_secrets
from roost.jobs.hold_codes import PluginFault
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import WireRecord

from ..errors import FileOperation, Problem
from ..pack_format import BlobAccess, write_all
from ..packing import READ_FLAGS, regular_file
from ..unpacking import WRITING, create
from .schemes import Plugin

REQUEST, RESULTS, MESSAGES = "._condor_plugin.in", "._condor_plugin.out", "._condor_plugin.log"
RESERVED_BYTES = 16 << 10
"""The results file starts as this many blanks, so that a plug-in can report a full disk."""
MAX_RESULTS_BYTES = 8 << 20
MAX_FILES_AT_ONCE = 1000
MAX_MESSAGE_BYTES = 1000


class PluginResult(IntEnum):
    """How an invocation ended, as HTCondor numbers it."""

    SUCCESS = 0
    ERROR = 1
    TIMED_OUT = 3
    EXEC_FAILED = 4


class FileRequest(NamedTuple):
    url: str
    path: str


class PluginOutput(WireRecord):
    """What a plug-in left: its ads, and the end of whatever else it printed."""

    results: bytes
    messages: bytes


class Invocation(NamedTuple):
    """One run of a plug-in in a sandbox."""

    plugin: Plugin
    files: Sequence[FileRequest]
    uploads: bool
    folder: str

    def argv(self) -> list[str]:
        if self.plugin.protocol == 1:
            [(url, path)] = self.files
            return [self.plugin.path, *((path, url) if self.uploads else (url, path))]
        paths = ["-infile", f"{self.folder}/{REQUEST}", "-outfile", f"{self.folder}/{RESULTS}"]
        return [self.plugin.path, *paths, *["-upload"] * self.uploads]

    @property
    def stdout(self) -> str:
        return f"{self.folder}/{RESULTS if self.plugin.protocol == 1 else MESSAGES}"

    @property
    def stderr(self) -> str:
        return f"{self.folder}/{MESSAGES}"

    @property
    def schemes(self) -> list[str]:
        return sorted({scheme_of(file.url) for file in self.files})

    def request(self, job: ClassAd) -> bytes:
        """An ad for each file. The job's PluginData is in each, or for protocol 4 in ads before them."""
        data = [{"PluginData": job["PluginData"]}] if "PluginData" in job else []
        for scheme in self.schemes:
            if (name := f"{scheme}_PluginData") in job:
                data.append({name: job[name]} | ({"Protocol": scheme} if self.plugin.protocol == 4 else {}))
        ads = [{"LocalFileName": path, "Url": url} for url, path in self.files]
        if self.plugin.protocol == 4:
            ads = data + ads
        else:
            ads = [ad | {name: value for each in data for name, value in each.items()} for ad in ads]
        return os.fsencode("".join(f"{Expr.of(ClassAd(ad))}\n" for ad in ads))

    def results(self, output: PluginOutput, status: ProcessExit) -> list[ClassAd]:
        """The plug-in's ads, or none if they cannot be read. Their URLs are fit to be shown."""
        try:
            style = "long" if self.plugin.protocol == 1 else "new"
            ads = read_ads(output.results.decode(errors="replace"), style)
        except ParseError:
            ads = []
        if self.plugin.protocol == 1:  # Only its exit code counts, and it need print nothing.
            known = {"TransferUrl": self.files[0].url, "TransferSuccess": status.code == 0}
            ads = [ads[0] if ads else ClassAd()]
            ads[0].update(known)
        for ad in ads:
            if isinstance(error := ad.get("TransferError"), str):
                ad["TransferError"] = self._shown(error)
            if isinstance(url := ad.get("TransferUrl"), str):
                ad["TransferUrl"] = printable(without_secrets(url))
            ad["PluginExitSignal" if status.by_signal else "PluginExitCode"] = status.code
        return ads

    def problem(self, status: ProcessExit, results: list[ClassAd], messages: bytes) -> Problem | None:
        """Why the transfer failed, if it did. The subcode is a signal, or an exit code times 256."""
        failed = next((ad for ad in results if ad.get("TransferSuccess") is not True), None)
        if status.code == 0 and failed is None and len(results) >= len(self.files):
            return None
        if failed is not None:
            cause, subcode = failed.get("TransferError") or "it gave no TransferError", 0
        else:
            cause = f"it reported on {len(results)} of {len(self.files)} files"
            subcode = PluginFault.NO_RESULT.value
        if (failed is None or "TransferError" not in failed) and messages.strip():
            cause += f", and printed: {self._shown(messages.decode(errors='replace'))}"
        url = (failed is not None and failed.get("TransferUrl")) or self._first_unreported(results)
        ended = f"exit by signal {status.code}" if status.by_signal else f"non-zero exit ({status.code})"
        detail = f"{ended if status.code else 'failure'} from {self.plugin.path}. |Error: {cause}"
        subcode = (status.code if status.by_signal else status.code << 8) or subcode
        return Problem(printable(f"{detail} ( URL file = {url} )|"), subcode)

    def timed_out(self, timeout_s: float | None, results: list[ClassAd]) -> Problem:
        detail = (
            f"File transfer plugin {self.plugin.path} timed out after {timeout_s} seconds "
            f"(MAX_FILE_TRANSFER_PLUGIN_LIFETIME). ( URL file = {self._first_unreported(results)} )"
        )
        return Problem(printable(detail), errno.ETIME)

    def _first_unreported(self, results: list[ClassAd]) -> str:
        return without_secrets(self.files[min(len(results), len(self.files) - 1)].url)

    def _shown(self, text: str) -> str:
        for url, _ in self.files:
            text = text.replace(url, without_secrets(url))
        return " ".join(text.split())[:MAX_MESSAGE_BYTES]


def described(path: str, ad: ClassAd) -> dict[str, Plugin]:
    """By scheme, the plug-in that printed this ad for `-classad`. Raises ValueError."""
    methods, version = ad.get("SupportedMethods"), ad.get("ProtocolVersion", 2)
    if not isinstance(methods, str) or not split_list(methods):
        raise ValueError("it names no SupportedMethods")
    if version not in (1, 2, 4):
        raise ValueError(f"its ProtocolVersion is {version}, not 1, 2 or 4")
    plugin = Plugin(path, version if ad.get("MultipleFileSupport") is True else 1)
    return dict.fromkeys(split_list(methods.lower()), plugin)


def write_request(_: BlobAccess | None, folder: str, request: bytes) -> None:
    """Make the files of an invocation, with the job's rights. Raises FileProblem."""
    for name, content in ((REQUEST, request), (RESULTS, b" " * RESERVED_BYTES), (MESSAGES, b"")):
        with FileOperation(WRITING, f"{folder}/{name}"):
            target = create(folder, name)
            try:
                write_all(target, content)
            finally:
                os.close(target)


def take_output(_: BlobAccess | None, folder: str) -> PluginOutput:
    """Read and remove the files of an invocation, with the job's rights. A missing one counts as empty."""
    output, flags = PluginOutput(b"", b""), READ_FLAGS | os.O_NOFOLLOW
    with suppress(OSError), regular_file(f"{folder}/{RESULTS}", flags) as file:
        output.results = os.read(file, MAX_RESULTS_BYTES)
    with suppress(OSError), regular_file(f"{folder}/{MESSAGES}", flags) as file:
        start = max(os.fstat(file).st_size - MAX_MESSAGE_BYTES, 0)
        output.messages = os.pread(file, MAX_MESSAGE_BYTES, start)
    for name in (REQUEST, RESULTS, MESSAGES):
        with suppress(OSError):
            os.unlink(f"{folder}/{name}")
    return output
