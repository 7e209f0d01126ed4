"""Submit rules for resource requests: cores, memory, disk, GPUs and custom machine resources."""

import re
from collections.abc import Callable

from roost.base.errors import UserError
from roost.classads import ClassAd, parse
from roost.config.settings import Setting, pool
from roost.config.settings import submit as settings

from ... import attributes as attr
from ...provenance import deliberate_attribute, is_implausible
from ...status import Universe
from ..draft import Draft
from ..values import KIB, MIB, WireValue, operand, text_of, to_size

MAX_RETRY_STEPS = 1000

_UNIT_NAMES = {KIB: "kilobytes", MIB: "megabytes"}
_MISSPELT = {
    "request_cpu": "request_cpus",
    "request_gpu": "request_gpus",
    "request_gpu_memory": "gpus_minimum_memory",
    "request_gpus_memory": "gpus_minimum_memory",
}
_STANDARD_COMMANDS = ("request_cpus", "request_disk", "request_gpus", "request_memory")
GPU_BOUNDS = (
    ("GPUsMinCapability", "Capability", ">="),
    ("GPUsMaxCapability", "Capability", "<="),
    ("GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("GPUsMinRuntime", "MaxSupportedVersion", ">="),
)


def cpus(job: Draft) -> None:
    _request(job, "request_cpus", attr.REQUEST_CPUS, settings.JOB_DEFAULT_REQUESTCPUS)


def memory(job: Draft) -> None:
    steps = _request(job, "request_memory", attr.REQUEST_MEMORY, _default_memory(job), MIB)
    _retry_sizes(job, "retry_request_memory", attr.REQUEST_MEMORY, MIB, steps)
    if not job.has("RetryRequestMemory"):
        _growing_memory(job)


def _default_memory(job: Draft) -> Setting[str]:
    """A shared pool holds a job that outgrows its request, so a guess from its program's size will not do."""
    setting = settings.JOB_DEFAULT_REQUESTMEMORY
    has_slot = job.get(attr.JOB_UNIVERSE) not in (Universe.LOCAL, Universe.SCHEDULER)
    if job.context[pool.SHARED_POOL] and has_slot and setting not in job.context.config:
        return settings.SHARED_POOL_DEFAULT_REQUESTMEMORY
    return setting


def disk(job: Draft) -> None:
    steps = _request(job, "request_disk", attr.REQUEST_DISK, settings.JOB_DEFAULT_REQUESTDISK, KIB)
    _retry_sizes(job, "retry_request_disk", attr.REQUEST_DISK, KIB, steps)


def _request(job: Draft, command: str, attribute: str, default: Setting[str], unit: int = 0) -> str:
    """Set a Request attribute. Returns the sizes to retry with: those after the first in `1GB, 2GB, 4GB`."""
    text = job.text(command) or ("" if job.has(attribute) else job.context[default])
    if not text or text.strip().lower() == "undefined":
        return ""
    first, _, rest = text.partition(",")
    if unit and rest and re.fullmatch(r"\d+,\d+\s*[a-zA-Z]*", text):
        problem = f"{command}={text} could be one size or two."
        raise job.error_at(command, problem, expected="one size such as 1.5GB, or a list such as 1GB, 5GB")
    if unit and (size := _size(job, command, first, unit)) is not None:
        job[attribute] = size
        resource = attribute.removeprefix("Request")
        if is_implausible(resource, size) and (first.strip()[-1].isalpha() or not job.text(command)):
            job[deliberate_attribute(resource)] = size
        return rest
    job[attribute] = job.expression(command, attribute, text)
    return ""


def _size(job: Draft, command: str, text: str, unit: int) -> int | None:
    size = to_size(text, unit)
    policy = job.context[settings.SUBMIT_REQUEST_MISSING_UNITS]
    if size is not None and policy and command in job.lines and not text.strip()[-1].isalpha():
        problem = f"{command}={text} defaults to {_UNIT_NAMES[unit]}, but needs a units suffix (K, M, G or T)"
        if policy == "error":
            raise job.error_at(command, problem)
        job.warn(command, problem)
    return size


def _retry_sizes(job: Draft, command: str, attribute: str, unit: int, text: str) -> None:
    """RetryRequestMemory or RetryRequestDisk: a list of sizes, of which the last may be an expression."""
    items = (text or job.text(command)).split(",")
    if not items[0].strip():
        return
    sizes: list[int] = []
    for item in items:
        if (size := _size(job, command, item, unit)) is None:
            break
        if sizes and size <= sizes[-1]:
            problem = f"{command} must have an increasing sequence of values, but {size} follows {sizes[-1]}"
            raise job.error_at(command, problem)
        sizes.append(size)
    rest = ",".join(items[len(sizes) :]).strip()
    _set_retries(job, attribute, [*sizes, *([job.expression(command, attribute, rest)] if rest else [])])


def _growing_memory(job: Draft) -> None:
    """Turn retry_request_memory_increase and retry_request_memory_max into a list of sizes to retry with."""
    increase, maximum = job.text("retry_request_memory_increase"), job.text("retry_request_memory_max")
    if not increase:
        if maximum:
            _retry_sizes(job, "retry_request_memory_max", attr.REQUEST_MEMORY, MIB, maximum)
        return
    command = "retry_request_memory_increase"
    size, ceiling = job.get(attr.REQUEST_MEMORY), to_size(maximum, MIB)
    if not isinstance(size, int) or (maximum and ceiling is None):
        raise job.error_at(
            command, f"{command} needs sizes such as 2GB in request_memory and in its maximum."
        )
    step = _size(job, command, increase, MIB)
    growth = job.expression(
        command, attr.REQUEST_MEMORY, increase if step is None else f"RequestMemory + {step}"
    )
    sizes: list[WireValue] = []
    while not sizes or (ceiling is not None and size < ceiling):
        ad = ClassAd.from_wire({attr.REQUEST_MEMORY: size, "Next": growth})
        larger = ad.integer("Next", job.context.now, 0)
        if larger <= size or not (step or "requestmemory" in increase.lower()):
            problem = f"{command} must be a positive number or an expression that references RequestMemory"
            raise job.error_at(command, problem, expected="a size such as 1GB, or such as RequestMemory * 2")
        if len(sizes) == MAX_RETRY_STEPS:
            raise job.error_at(
                command, f"{command} takes over {MAX_RETRY_STEPS:,} retries to reach its maximum."
            )
        size = min(larger, ceiling or larger)
        sizes.append(size)
    _set_retries(job, attr.REQUEST_MEMORY, sizes)


def _set_retries(job: Draft, attribute: str, sizes: list[WireValue]) -> None:
    job[f"Retry{attribute}"] = ("{ " + ",".join(map(text_of, sizes)) + " }").encode()


def gpus(job: Draft) -> None:
    _request(job, "request_gpus", "RequestGPUs", settings.JOB_DEFAULT_REQUESTGPUS)
    if text := job.text("cuda_version"):
        version = _version(text, per_minor=1)
        if version is None:
            raise job.error_at("cuda_version", "cuda_version must be of the form 'x' or 'x.y'.")
        job["CUDAVersion"] = version
    if not job.has("RequestGPUs"):
        return
    for command, attribute, read in _GPU_COMMANDS:
        if text := job.text(command):
            job[attribute] = read(text) or job.expression(command, attribute, text)


def _version(text: str, per_minor: int = 10) -> int | None:
    """`11.2` as the number that CUDA compares."""
    found = re.fullmatch(r"(\d{1,9})(?:\.(\d\d?))?", text.strip())
    if found is None:
        return None
    major = int(found[1])
    return major if major >= 1000 and not found[2] else major * 1000 + int(found[2] or 0) * per_minor


_GPU_COMMANDS: tuple[tuple[str, str, Callable[[str], int | None]], ...] = (
    ("require_gpus", "RequireGPUs", lambda _: None),
    ("gpus_minimum_capability", "GPUsMinCapability", lambda _: None),
    ("gpus_maximum_capability", "GPUsMaxCapability", lambda _: None),
    ("gpus_minimum_memory", "GPUsMinMemory", lambda text: to_size(text, MIB)),
    ("gpus_minimum_runtime", "GPUsMinRuntime", _version),
)


def gpu_properties(job: Draft) -> None:
    """Add each GPU bound to RequireGPUs, unless the user's own expression refers to that property."""
    if not job.has("RequestGPUs"):
        return
    own = job.get("RequireGPUs")
    mentioned = set() if own is None else {name for _, name in parse(text_of(own)).references}
    clauses = [
        f"{name} {comparison} {bound}"
        for bound, name, comparison in GPU_BOUNDS
        if job.has(bound) and name.lower() not in mentioned
    ]
    if clauses:
        job["RequireGPUs"] = " && ".join(clauses if own is None else [operand(own, "&&"), *clauses]).encode()


def custom_attribute(job: Draft, key: str) -> str | None:
    """The attribute for `request_<name>`, if that is what the line is."""
    name = job.lines[key].name[len("request_") :]
    if key in _MISSPELT:
        job.macros.used.add(key)
        job.warn(key, f"{key} is not a valid submit keyword, did you mean {_MISSPELT[key]}?")
        return None
    return f"Request{name}" if len(name) > 1 and name[0] != "_" and name.replace("_", "").isalnum() else None


def custom(key: str, attribute: str, job: Draft) -> None:
    if not (text := job.text(key)):
        return
    from roost.base.spelling import nearest

    meant = nearest(key, _STANDARD_COMMANDS)
    advice = f"{key} asks for a custom resource. Did you mean {meant}?"
    try:
        job[attribute] = job.expression(key, attribute, text)
    except UserError as error:
        error.hint = advice if meant else error.hint
        raise
    if meant:
        job.warn(key, advice)
