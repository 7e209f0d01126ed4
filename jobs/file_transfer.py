"""HTCondor's file transfer rules: which files go to a job's sandbox, which come back, and to which paths.

Nothing here touches a disk. A *name* identifies a file in transit: it is a relative path with no empty, "."
or ".." part. The results are plain values, so that they can be passed to a worker process.
"""

import re
from functools import lru_cache
from posixpath import basename, join, normpath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from . import attributes as attr
from .containers import image_of, uses_docker
from .credentials import CredentialFile, credential_files

if TYPE_CHECKING:
    from roost.classads import ClassAd

NULL_FILE = "/dev/null"
STDOUT, STDERR = "_condor_stdout", "_condor_stderr"
COMMON_INPUTS = "CommonInputFiles"
NO_LIMIT = -1
MIB = 1 << 20

SCRATCH_PLACEHOLDER = "#CoNdOrScRaTcHdIr#"
"""A slot's CondorScratchDir, as in HTCondor. The path replaces it when the job starts."""

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_AUTHORITY = re.compile(r"(?:.*@)?(?:\[.*\]|[^:]*)(?::\d*)?")
# Possessive, or each backslash would double the time that it takes to find no "=".
_REMAP = re.compile(r"((?:\\.|[^=;])*+)=((?:\\.|[^;])*+)")


class TransferSource(NamedTuple):
    """A file or folder to send, as one entry of a transfer list says."""

    path: str
    """Absolute, or relative to the sender's folder, or a URL. A trailing slash asks for a folder."""
    name: str
    """The name in transit. Empty for a folder of which only the contents are wanted."""
    runnable: bool = False
    optional: bool = False
    is_image: bool = False
    """If it is a folder, it is a container's root, and its links lead to places within it."""


class Inputs(NamedTuple):
    """The files and URLs to transfer into a job's sandbox."""

    iwd: str
    files: tuple[TransferSource, ...]
    urls: tuple[TransferSource, ...]
    limit_bytes: int
    credentials: tuple[CredentialFile, ...] = ()
    allowed_folders: tuple[str, ...] = ()
    """If there are any, no file outside them is read."""


class Outputs(NamedTuple):
    """What the execute node sends back from a job's sandbox."""

    streams: tuple[TransferSource, ...]
    listed: tuple[TransferSource, ...] | None
    """The job's transfer list. None means the new or changed files at the top of the sandbox."""
    ignored: frozenset[str]
    """Names that are sent only if they are listed."""
    limit_bytes: int
    uploads: dict[str, str]
    """By name, the URL to which the execute node uploads a file or folder. "" has output_destination."""
    credentials: frozenset[str] = frozenset()
    """Names that are never sent."""

    def url_for(self, name: str) -> str:
        """The URL to upload this output to, or "" if it goes to the submit side."""
        for parent in ancestry(name):
            if url := self.uploads.get(parent):
                return url if name == parent else _url_below(url, name[len(parent) + 1 :])
        url = "" if name in (STDOUT, STDERR) else self.uploads.get("", "")
        return url and _url_below(url, name)


class OutputPath(NamedTuple):
    """An output's path on the submit side. Symlinks may be followed in `named`, but not in `below`.

    `below` is the part that the sender chooses.
    """

    named: str
    """A path that the job ad names."""
    below: str = ""


class OutputDestinations(NamedTuple):
    """Where a job's outputs go on the submit side."""

    iwd: str
    folder: str
    streams: dict[str, str]
    streamed: frozenset[str]
    """Those of `streams` that are written as the job runs."""
    remaps: dict[str, str]
    listed: frozenset[str] | None
    limit_bytes: int
    allowed_folders: tuple[str, ...] = ()
    """If there are any, no file outside them is written."""
    manifest: str = ""
    """The folder for the job's manifest, if it wants one."""

    def place(self, name: str) -> OutputPath | None:
        """The path at which to store an output, or None if the job should send nothing of this name."""
        top, _, below = name.partition("/")
        if self.manifest and top == basename(self.manifest):
            return OutputPath(join(self.folder, self.manifest), below)
        if path := self.streams.get(name):
            return OutputPath(join(self.folder, self.remaps.get(path, path)))
        parents, listed = ancestry(name), self.listed
        anchor = next((parent for parent in parents if parent in listed), "") if listed else ""
        expected = len(parents) == 1 if listed is None else anchor in listed
        if not expected:
            return None
        for parent in parents:
            if parent in self.remaps:
                return OutputPath(join(self.folder, self.remaps[parent]), name[len(parent) + 1 :])
        if anchor:
            return OutputPath(join(self.folder, anchor), name[len(anchor) + 1 :])
        return OutputPath(self.folder, name)

    def may_make(self, folder: str) -> bool:
        """Whether a missing folder is made: only one whose path starts from the job's own."""
        return f"{folder}/".startswith((f"{self.iwd}/", f"{self.folder}/"))


class JobPaths(NamedTuple):
    """The absolute paths with which a job's process starts."""

    cwd: str
    executable: str
    stdin: str
    stdout: str
    stderr: str


def uses_transfer(job: "ClassAd", slot: "ClassAd", now: float) -> bool:
    """Whether the job's files must travel to this slot, or it can run in its Iwd."""
    should = job.string("ShouldTransferFiles", now, "IF_NEEDED").upper()
    if should != "IF_NEEDED":
        return should != "NO"
    domain = job.string("FileSystemDomain", now, "").lower()
    if uses_docker(job, slot, now):
        return True
    if is_spooled(job) or not domain or domain != slot.string("FileSystemDomain", now, "").lower():
        return True
    return bool(input_urls(job, now) or output_urls(job, now))


def input_urls(job: "ClassAd", now: float) -> tuple[str, ...]:
    if not _mentions_url(job, now, "TransferInput", COMMON_INPUTS, "In", attr.CMD):
        return ()
    return tuple(source.path for source in inputs_of(job, now).urls)


def output_urls(job: "ClassAd", now: float) -> tuple[str, ...]:
    if not _mentions_url(job, now, "OutputDestination", "TransferOutputRemaps", "Out", "Err"):
        return ()
    return tuple(_uploads(job, now, stream_names(job, now)).values())


def is_spooled(job: "ClassAd") -> bool:
    return "SUBMIT_Iwd" in job


def succeeded(job: "ClassAd", ended: tuple[int, bool], now: float) -> bool:
    """Success as ON_SUCCESS means it. `ended` is the exit code or signal, and whether it is a signal."""
    code, by_signal = ended
    return not by_signal and code == job.integer("JobSuccessExitCode", now, 0)


def when_to_transfer(job: "ClassAd", now: float) -> str:
    return job.string("WhenToTransferOutput", now, "ON_EXIT").upper()


def keeps_streams(job: "ClassAd", now: float) -> bool:
    """Whether a restarted job appends to its stdout and stderr, kept in place or in its checkpoint."""
    return "SuccessCheckpointExitCode" in job or not job.boolean("EraseOutputAndErrorOnRestart", now, True)


def streamed_so_far(job: "ClassAd", now: float) -> tuple[TransferSource, ...]:
    """Streamed files that must not be erased. They go back to the sandbox, where the job adds to them."""
    if job.boolean("EraseOutputAndErrorOnRestart", now, True):
        return ()
    destinations = output_destinations_of(job, now)
    places = ((name, destinations.place(name)) for name in sorted(destinations.streamed))
    return tuple(TransferSource(place.named, name, optional=True) for name, place in places if place)


def inputs_of(job: "ClassAd", now: float, default_limit_mb: int = NO_LIMIT) -> Inputs:
    """The job's transfer list, stdin and executable. Of two inputs with one name, the later wins."""
    sources = _with_image_marked(listed_inputs(job, now), job, now)
    for path in dict.fromkeys(job_plugins(job, now).values()):
        sources += (TransferSource(path, basename(path), runnable=True),)
    if stdin := sent_path(job, "In", now):
        sources += (TransferSource(stdin, _last_part(stdin)),)
    if executable := sent_path(job, attr.CMD, now):
        sources += (TransferSource(executable, _last_part(executable), runnable=True),)
    urls = tuple(source for source in sources if is_url(source.path))
    files = tuple(source for source in sources if source not in urls) if urls else sources
    limit_bytes = _limit(job, "MaxTransferInputMB", now, default_limit_mb)
    iwd, credentials = job.string(attr.IWD, now, "/"), credential_files(job, now)
    if credentials:  # People list their proxy as an input too, which would take it through the stores.
        private = {(normpath(file.path), file.name) for file in credentials}
        files = tuple(file for file in files if (normpath(join(iwd, file.path)), file.name) not in private)
    return Inputs(iwd, files, urls, limit_bytes, credentials)


def job_plugins(job: "ClassAd", now: float) -> dict[str, str]:
    """By scheme, the path of each plug-in that the job brings."""
    return parse_plugins(job.string("TransferPlugins", now, "")) if "TransferPlugins" in job else {}


def parse_plugins(text: str) -> dict[str, str]:
    """Read "scheme, scheme = path; ...". A scheme's last entry counts."""
    entries = (entry.partition("=") for entry in text.split(";"))
    return {
        scheme: path.strip()
        for schemes, _, path in entries
        for scheme in schemes.lower().replace(",", " ").split()
        if path.strip()
    }


def listed_inputs(job: "ClassAd", now: float) -> tuple[TransferSource, ...]:
    listing = f"{job.string(COMMON_INPUTS, now, '')},{job.string('TransferInput', now, '')}"
    return _sources(listing, _preserves_paths(job, now))


def job_paths_of(job: "ClassAd", now: float, sandbox: str | None) -> JobPaths:
    """The paths with which the job starts. With no `sandbox`, it runs on a shared file system."""
    base = sandbox or job.string(attr.IWD, now, "/")
    cwd = sandbox or job.string("RemoteIwd", now, "") or base
    streams = stream_names(job, now) if sandbox else {}

    def place(attribute: str) -> str:
        if attribute in streams:
            return f"{cwd}/{streams[attribute]}"
        if sandbox and (sent := sent_path(job, attribute, now)):
            return f"{cwd}/{_last_part(sent)}"
        return join(cwd if attribute == attr.CMD else base, job.string(attribute, now, "") or NULL_FILE)

    return JobPaths(cwd, place(attr.CMD), place("In"), place("Out"), place("Err"))


def outputs_of(job: "ClassAd", now: float, checkpoint: bool = False) -> Outputs:
    listing = job.string("TransferCheckpoint", now, None) if checkpoint else None
    if listing is None:
        listing = job.string("TransferOutput", now, None)
    listed = None if listing is None else _sources(listing, _preserves_paths(job, now))
    if listed:
        # People list their `output` file too, which the sandbox holds under another name.
        paths = (job.string("Out", now, ""), job.string("Err", now, ""))
        listed = tuple(source._replace(optional=source.path in paths) for source in listed)
    # stderr goes first, so that it is never the one that a size limit leaves out.
    streams = stream_names(job, now)
    names = sorted(set(streams.values()))
    ignored = {
        STDOUT,
        STDERR,
        basename(sent_path(job, attr.CMD, now)),
        basename(job.string(attr.USER_LOG, now, "")),
    }
    return Outputs(
        tuple(TransferSource(name, name, optional=True) for name in names),
        listed,
        frozenset(ignored),
        _limit(job, "MaxTransferOutputMB", now, NO_LIMIT),
        _uploads(job, now, streams),
        frozenset(file.name for file in credential_files(job, now)),
    )


def failure_files(job: "ClassAd", now: float) -> tuple[TransferSource, ...]:
    """What comes back, if it exists, in place of the outputs that ON_SUCCESS leaves behind."""
    sources = _sources(job.string("FailureFiles", now, ""), _preserves_paths(job, now))
    return tuple(source._replace(optional=True) for source in sources)


def output_destinations_of(
    job: "ClassAd", now: float, default_limit_mb: int = NO_LIMIT
) -> OutputDestinations:
    iwd = job.string(attr.IWD, now, "/")
    folder = job.string("OutputDirectory", now, "")
    listing = job.string("TransferOutput", now, None)
    if listing is not None and "FailureFiles" in job:
        listing += "," + job.string("FailureFiles", now, "")
    streams = stream_names(job, now)
    streamed = {name for attribute, name in streams.items() if job.boolean(f"Stream{attribute}", now, False)}
    return OutputDestinations(
        iwd,
        join(iwd, folder) if folder else iwd,
        {name: job.string(attribute, now, "") for attribute, name in streams.items()},
        frozenset(streamed and streamed - _uploads(job, now, streams).keys()),
        parse_remaps(job.string("TransferOutputRemaps", now, "")),
        None if listing is None else frozenset(s.name for s in _sources(listing, _preserves_paths(job, now))),
        _limit(job, "MaxTransferOutputMB", now, default_limit_mb),
        manifest=manifest_folder(job, now),
    )


def manifest_folder(job: "ClassAd", now: float) -> str:
    """Where the job's manifest goes, from its initial folder. "" if it wants none."""
    if folder := job.string("ManifestDir", now, ""):
        return normpath(folder)
    if job.boolean("ManifestDesired", now, False):
        return f"{job[attr.CLUSTER_ID]}_{job[attr.PROC_ID]}_manifest"
    return ""


def stream_names(job: "ClassAd", now: float) -> dict[str, str]:
    """The sandbox's names for those of Out and Err that come back. One name for both if they are one file."""
    out, err = sent_path(job, "Out", now), sent_path(job, "Err", now)
    names = {"Out": STDOUT} if out else {}
    if err:
        iwd = job.string(attr.IWD, now, "/")
        same = out and normpath(join(iwd, out)) == normpath(join(iwd, err))
        names["Err"] = STDOUT if same else STDERR
    return names


def sent_path(job: "ClassAd", attribute: str, now: float) -> str:
    """The path in Cmd, In, Out or Err if that file is transferred, and otherwise ""."""
    path = job.string(attribute, now, "")
    switch = "TransferExecutable" if attribute == attr.CMD else f"Transfer{attribute}"
    return path if path and path != NULL_FILE and job.boolean(switch, now, True) else ""


def parse_remaps(text: str) -> dict[str, str]:
    """Read "name = path; ...", where a backslash escapes the next character. A name's first entry counts."""
    remaps: dict[str, str] = {}
    for entry in re.findall(r"(?:\\.|[^;])+", text) if text else ():
        if found := _REMAP.fullmatch(entry):
            name, path = (re.sub(r"\\(.)", r"\1", side.strip()) for side in found.groups())
            remaps.setdefault(name, path)
    return remaps


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def scheme_of(url: str) -> str:
    """The scheme that picks a URL's plug-in. In "service+https://", the first word names a credential."""
    return url.partition("://")[0].rpartition("+")[2].lower()


def is_percent_encoded(url: str) -> bool:
    """Whether a URL's path is escaped. S3 and plug-ins take names as they are, as in HTCondor."""
    return scheme_of(url) in ("file", "http", "https")


def without_secrets(url: str) -> str:
    """A URL as a message may show it: with no login, query or fragment."""
    scheme, _, rest = url.partition("://")
    rest = re.split("[?#]", rest, maxsplit=1)[0]
    # A password with an unescaped / ? or # looks like a port, or reaches into the path.
    is_sound = _AUTHORITY.fullmatch(rest.partition("/")[0])
    return f"{scheme}://{rest.rpartition('@')[2] if is_sound else '...'}"


def is_name(name: str) -> bool:
    if "/" not in name:
        return name not in ("", ".", "..") and "\0" not in name
    return all(map(is_name, name.split("/")))


def ancestry(name: str) -> list[str]:
    """The name, then each folder that holds it: "a/b" gives "a/b" and "a"."""
    names = [name]
    while name := name.rpartition("/")[0]:
        names.append(name)
    return names


def _mentions_url(job: "ClassAd", now: float, *attributes: str) -> bool:
    return any("://" in job.string(attribute, now, "") for attribute in attributes)


def _url_below(url: str, name: str) -> str:
    folder, mark, query = url.partition("?")
    name = quote(name, errors="surrogateescape") if is_percent_encoded(url) else name
    return f"{folder.rstrip('/')}/{name}{mark}{query}"


def _uploads(job: "ClassAd", now: float, streams: dict[str, str]) -> dict[str, str]:
    remaps = parse_remaps(job.string("TransferOutputRemaps", now, ""))
    destination = job.string("OutputDestination", now, "")
    targets = remaps | {"": destination}
    for attribute, name in streams.items():
        path = job.string(attribute, now, "")
        targets[name] = _url_below(path, name) if path == destination else remaps.get(path, path)
    return {name: target for name, target in targets.items() if is_url(target)}


@lru_cache(maxsize=64)
def _sources(listing: str, preserve_paths: bool) -> tuple[TransferSource, ...]:
    paths = filter(None, map(str.strip, listing.split(",")))
    return tuple(TransferSource(path, _name_of(path, preserve_paths)) for path in paths)


def _with_image_marked(
    sources: tuple[TransferSource, ...], job: "ClassAd", now: float
) -> tuple[TransferSource, ...]:
    if not sources or not (image := image_of(job, None, now)):
        return sources
    image = normpath(image)
    return tuple(each._replace(is_image=image in (normpath(each.path), each.name)) for each in sources)


def _name_of(path: str, preserve_paths: bool) -> str:
    if preserve_paths and not path.startswith("/") and not is_url(path):
        return "/".join(part for part in path.split("/") if part not in ("", "."))
    name = _last_part(path)
    return "" if name in (".", "..") else name


def _last_part(path: str) -> str:
    if is_url(path):
        path = path.partition("?")[0].partition("://")[2].partition("/")[2]
    return basename(path)


def _preserves_paths(job: "ClassAd", now: float) -> bool:
    return job.boolean("PreserveRelativePaths", now, False)


def _limit(job: "ClassAd", attribute: str, now: float, default_mb: int) -> int:
    megabytes = job.integer(attribute, now, default_mb)
    return megabytes * MIB if megabytes >= 0 else NO_LIMIT
