"""Reading submit commands back from a job's ad, for those that set an attribute together.

To change one of them, the others are needed too: a new `transfer_input_files` must keep the container's image
in TransferInput, and a new `max_retries` the job's own condition in OnExitRemove.
"""

from collections.abc import Callable, Collection
from functools import partial

from roost.classads import ClassAd, Expr, WireAd, nodes

from .. import attributes as attr
from ..credentials import S3_KEY_ID, S3_SECRET_KEY
from ..provenance import clauses_of
from .commands import BY_NAME
from .rules.file_checks import NULL_FILE
from .rules.resources import GPU_BOUNDS
from .values import split_paths

_FILES = ("output_destination", "transfer_output_remaps", "transfer_plugins", "transfer_container")
_INPUTS = ("transfer_input_files", "public_input_files", "transfer_common_input")
_IMAGES = ("container_image", "docker_image")
_STREAMS = {"input": "In", "output": "Out", "error": "Err"}
_RETRIES = ("max_retries", "success_exit_code", "on_exit_hold")
_GPUS = tuple(BY_NAME[attribute.lower()].name for attribute, _, _ in GPU_BOUNDS)
_ACCOUNTING = ("accounting_group_user",)

_Values = dict[str, object]


def related_commands(job: WireAd, changed: Collection[str]) -> dict[str, str]:
    """The job's commands that share an attribute with a `changed` one. All have their main names."""
    ad, values = ClassAd.from_wire(job), _Values()
    for commands, read in _GROUPS.items():
        if any(command in changed for command in commands):
            values |= read(ad, changed)
    return {
        command: value.text(old=True) if isinstance(value, Expr) else str(value)
        for command, value in values.items()
        if value is not None
    }


def _copied(job: ClassAd, commands: tuple[str, ...]) -> _Values:
    return {command: job.get(BY_NAME[command].attribute) for command in commands}


def _files(job: ClassAd, _: Collection[str]) -> _Values:
    sent_image = job.string(attr.CONTAINER_IMAGE_FULL_PATH, 0, "")
    inputs = split_paths(job.string("TransferInput", 0, ""))
    return _copied(job, _FILES) | {
        "transfer_input_files": ",".join(path for path in inputs if path != sent_image.rstrip("/")),
        "container_image": sent_image or job.get(attr.CONTAINER_IMAGE),
        "docker_image": job.get(attr.DOCKER_IMAGE),
        "aws_access_key_id_file": job.get(S3_KEY_ID),
        "aws_secret_access_key_file": job.get(S3_SECRET_KEY),
        **({"universe": "docker"} if job.get(attr.WANT_DOCKER) is True else {}),
    }


def _program(job: ClassAd, changed: Collection[str]) -> _Values:
    """`shell` and an image also turn off the transfer, but not for a program that replaces theirs."""
    is_implied = job.get(attr.CMD) == "/bin/sh" or attr.CONTAINER_IMAGE in job or attr.DOCKER_IMAGE in job
    transfer = None if is_implied else job.get("TransferExecutable")
    return _files(job, changed) | {"executable": job.get(attr.CMD), "transfer_executable": transfer}


def _stream(command: str, job: ClassAd, _: Collection[str]) -> _Values:
    path = job.get(name := _STREAMS[command], NULL_FILE)
    return {} if path == NULL_FILE else {command: path, f"transfer_{command}": job.get(f"Transfer{name}")}


def _transfer_mode(job: ClassAd, _: Collection[str]) -> _Values:
    """IF_NEEDED is the default, which gives way to ON_EXIT_OR_EVICT only if it is not written."""
    return {"should_transfer_files": ""} if job.get("ShouldTransferFiles") == "IF_NEEDED" else {}


def _retries(job: ClassAd, changed: Collection[str]) -> _Values:
    own = job.get("OnExitRemove")
    match Expr.of(own).node:
        case nodes.Logical("||", (first, _, *others)) if "jobmaxretries" in _names_in(first):
            # The ad does not tell retry_until from on_exit_remove, so a new value of either replaces both.
            own = None if "retry_until" in changed else _joined("||", others)
    return _copied(job, _RETRIES) | {"on_exit_remove": own}


def _gpus(job: ClassAd, _: Collection[str]) -> _Values:
    bounds = {attribute.lower() for attribute, _, _ in GPU_BOUNDS}
    clauses = clauses_of(Expr.of(job["RequireGPUs"]).node) if "RequireGPUs" in job else []
    own = [clause for clause in clauses if bounds.isdisjoint(_names_in(clause))]
    own = [nodes.Parentheses(clause) for clause in own] if len(own) > 1 else own
    return _copied(job, _GPUS) | {"require_gpus": _joined("&&", own)}


def _names_in(node: nodes.Node) -> set[str]:
    return {name for _, name in Expr(node).references}


def _joined(operator: str, terms: list[nodes.Node]) -> Expr | None:
    return Expr(nodes.Logical(operator, tuple(terms)) if len(terms) > 1 else terms[0]) if terms else None


_GROUPS: dict[tuple[str, ...], Callable[[ClassAd, Collection[str]], _Values]] = {
    (*_FILES, *_INPUTS, *_IMAGES): _files,
    ("executable", "transfer_executable"): _program,
    ("when_to_transfer_output",): _transfer_mode,
    **{(name, f"transfer_{name}", f"stream_{name}"): partial(_stream, name) for name in _STREAMS},
    (*_RETRIES, "retry_until", "on_exit_remove"): _retries,
    (*_GPUS, "require_gpus"): _gpus,
    ("accounting_group", "nice_user"): lambda job, _: _copied(job, _ACCOUNTING),
}
