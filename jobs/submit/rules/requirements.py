"""Requirements and Rank: the user's expression, and the clauses that HTCondor adds, in its spelling.

A clause is left out when the user's own expression already refers to the attribute that it tests.
"""

from collections.abc import Iterator

from roost.classads import parse
from roost.config.settings import Setting
from roost.config.settings import submit as settings

from ... import attributes as attr
from ...status import Universe
from ..draft import Draft
from ..values import text_of
from . import containers

_OPSYS = {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
_STANDARD_REQUESTS = (attr.REQUEST_CPUS, attr.REQUEST_DISK, attr.REQUEST_MEMORY)
_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_RECENT_VERSION = 'versioncmp(split(TARGET.CondorVersion)[1],"8.9.7") >= 0'


def rank(job: Draft) -> None:
    own = job.text("rank") or _configured(job, settings.DEFAULT_RANK_VANILLA, settings.DEFAULT_RANK)
    added = _configured(job, settings.APPEND_RANK_VANILLA, settings.APPEND_RANK)
    text = f"({own}) + ({added})" if own and added else own or added
    job["Rank"] = job.expression("rank", "Rank", text) if text else 0.0


def _configured(job: Draft, for_vanilla: Setting[str], for_all: Setting[str]) -> str:
    is_vanilla = job.get(attr.JOB_UNIVERSE) == Universe.VANILLA
    return (job.context[for_vanilla] if is_vanilla else "") or job.context[for_all]


def requirements(requests: list[str], job: Draft, default: str = "") -> None:
    """Set Requirements. `requests` are the attributes, such as RequestGPUs, that the job may have.

    `default` stands for the user's expression in a job that has no such command.
    """
    own = job.text("requirements") or default
    if "my.requirements" in job.lines:
        if own:
            job.warn("requirements", "Use of MY.Requirements or +Requirements overrides requirements.")
        return
    added = _configured(job, settings.APPEND_REQ_VANILLA, settings.APPEND_REQUIREMENTS)
    clauses = [
        text_of(job.expression("requirements", "Requirements", f"({text})")) for text in (own, added) if text
    ]
    mentioned = {name for clause in clauses for _, name in parse(clause).references}
    if "requirements" in mentioned:
        problem = f"Requirements = ({own})\nIs Circular. Did you intend to use $(Requirements) ?"
        raise job.error_at("requirements", problem)
    clauses += _platform(job, mentioned)
    clauses += _standard_resources(job, mentioned)
    clauses += _other_resources(job, mentioned, requests)
    if job.get(attr.JOB_UNIVERSE) == Universe.VANILLA:
        clauses += _transfer(job, mentioned)
    clauses += _features(job, mentioned)
    job["Requirements"] = " && ".join(clauses).encode()


def _platform(job: Draft, mentioned: set[str]) -> Iterator[str]:
    if "arch" not in mentioned:
        yield f"(TARGET.Arch == {text_of(job.context.macro('ARCH'))})"
    if containers.has_image(job):
        yield from containers.requirements(job)
    elif mentioned.isdisjoint(_OPSYS):
        yield f"(TARGET.OpSys == {text_of(job.context.macro('OPSYS'))})"


def _standard_resources(job: Draft, mentioned: set[str]) -> Iterator[str]:
    if job.may_exceed(attr.REQUEST_DISK, 0):
        yield "(TARGET.Disk >= RequestDisk)"
    elif not job.has(attr.REQUEST_DISK) and "disk" not in mentioned:
        yield "(TARGET.Disk >= DiskUsage)"
    if job.may_exceed(attr.REQUEST_MEMORY, 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if job.may_exceed(attr.REQUEST_CPUS, 1) and "cpus" not in mentioned:
        yield "(TARGET.Cpus >= RequestCpus)"


def _other_resources(job: Draft, mentioned: set[str], requests: list[str]) -> Iterator[str]:
    if not job.context[settings.SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS]:
        requests = ["RequestGPUs"]
    for attribute in requests:
        name = attribute[len("Request") :]
        if attribute in _STANDARD_REQUESTS or len(name) < 2 or name[0] == "_" or name.lower() in mentioned:
            continue
        value = job.get(attribute)
        if isinstance(value, str):
            if value:
                yield f"regexp({attribute},TARGET.{name})"
        elif isinstance(value, bool) or not job.may_exceed(attribute, 0):
            continue
        elif job.has(f"Require{name}"):
            yield f"(countMatches(MY.Require{name},TARGET.Available{name}) >= {attribute})"
        else:
            yield f"(TARGET.{name} >= {attribute})"


def _transfer(job: Draft, mentioned: set[str]) -> Iterator[str]:
    should = job.string("ShouldTransferFiles").upper()
    may_share = should != "YES" and "filesystemdomain" not in mentioned
    if should == "NO":
        if may_share:
            yield _SAME_DOMAIN
        return
    if "hasfiletransfer" in mentioned:
        return
    needs = ["TARGET.HasJobTransferPlugins" if job.string("TransferPlugins") else "TARGET.HasFileTransfer"]
    if (
        job.has("TransferCheckpoint")
        or job.get("PreserveRelativePaths") is True
        or job.get("WhenToTransferOutput") == "ON_SUCCESS"
    ):
        needs.append(_RECENT_VERSION)
    if "hasfiletransferpluginmethods" not in mentioned:
        methods = filter(None, job.string("WantTransferPluginMethods").split(","))
        needs += [
            f"stringListIMember({text_of(name)},TARGET.HasFileTransferPluginMethods)" for name in methods
        ]
    transfers = f"({' && '.join(needs)})"
    yield f"({_SAME_DOMAIN} || {transfers})" if may_share else transfers


def _features(job: Draft, mentioned: set[str]) -> Iterator[str]:
    if job.get("WantFTOnCheckpoint") is True and "hasselfcheckpointtransfers" not in mentioned:
        yield "TARGET.HasSelfCheckpointTransfers"
    if job.has("CUDAVersion"):
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion"
