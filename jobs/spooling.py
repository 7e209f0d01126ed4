"""How a spooled job's ad differs from the one that was submitted.

Its Iwd is a folder of the schedd's, which holds its inputs, its log and, unremapped, its outputs. Each
attribute that changes is kept as SUBMIT_<name>, as in HTCondor.
"""

from posixpath import basename, join

from roost.classads import UNDEFINED, ClassAd

from . import attributes as attr
from .credentials import credential_files
from .file_transfer import (
    COMMON_INPUTS,
    STDOUT,
    Inputs,
    TransferSource,
    inputs_of,
    is_name,
    is_spooled,
    is_url,
    job_plugins,
    listed_inputs,
    parse_remaps,
    sent_path,
    stream_names,
)

SAVED = "SUBMIT_"
MAX_SPOOLED_BYTES = 100 << 30
"""The limit on the total size of one job's spooled inputs."""


def inputs_to_spool(job: ClassAd, now: float) -> Inputs:
    """What the submitter sends, under the names that it has in the spool."""
    inputs, listed = inputs_of(job, now), listed_inputs(job, now)
    renamed = {source: _in_spool(source, number) for number, source in enumerate(listed)}
    return inputs._replace(
        files=tuple(renamed.get(source, source) for source in inputs.files),
        limit_bytes=inputs.limit_bytes if 0 <= inputs.limit_bytes < MAX_SPOOLED_BYTES else MAX_SPOOLED_BYTES,
    )


def spooled_changes(job: ClassAd, now: float, folder: str) -> ClassAd:
    """The attributes to set once the inputs are in `folder`."""
    wanted: dict[str, object] = {attr.IWD: folder, "OutputDirectory": UNDEFINED, COMMON_INPUTS: UNDEFINED}
    if listed := listed_inputs(job, now):
        wanted["TransferInput" if "TransferInput" in job else COMMON_INPUTS] = ",".join(
            _spooled_path(source, number) for number, source in enumerate(listed)
        )
    for attribute in (attr.CMD, "In"):
        if (path := sent_path(job, attribute, now)) and not is_url(path):
            wanted[attribute] = basename(path)
    if plugins := job_plugins(job, now):
        wanted["TransferPlugins"] = ";".join(f"{scheme}={basename(path)}" for scheme, path in plugins.items())
    wanted |= {file.attribute: file.name for file in credential_files(job, now)}
    for attribute, name in stream_names(job, now).items():
        path = job.string(attribute, now, "")
        if "/" in path and not is_url(path):
            wanted[attribute] = (
                wanted.get("Out", job.get("Out")) if attribute == "Err" and name == STDOUT else name
            )
    if is_name(log := basename(job.string(attr.USER_LOG, now, ""))):
        wanted[attr.USER_LOG] = join(folder, log)
    wanted["TransferOutputRemaps"] = _url_remaps(job.string("TransferOutputRemaps", now, "")) or UNDEFINED
    changes = ClassAd()
    for name, value in wanted.items():
        if name == attr.IWD or (name in job and job[name] != value):
            changes.update({name: value, SAVED + name: job.get(name, "/")})
    return changes


def as_submitted(job: ClassAd) -> ClassAd:
    """The ad with the submitter's own paths."""
    submitted = job.flattened()
    if is_spooled(job):
        submitted.update({name[len(SAVED) :]: value for name, value in job.items() if name.startswith(SAVED)})
    return submitted


def _in_spool(source: TransferSource, number: int) -> TransferSource:
    """Name the contents of a `folder/` input as a folder of their own, as a list cannot hold every name."""
    return source if source.name else source._replace(name=f"_condor_input{number}")


def _spooled_path(source: TransferSource, number: int) -> str:
    if is_url(source.path):
        return source.path
    return source.name or f"{_in_spool(source, number).name}/"


def _url_remaps(text: str) -> str:
    escapes = str.maketrans({character: f"\\{character}" for character in ";=\\"})
    pairs = ((name, path) for name, path in parse_remaps(text).items() if is_url(path))
    return ";".join("=".join(side.translate(escapes) for side in pair) for pair in pairs)
