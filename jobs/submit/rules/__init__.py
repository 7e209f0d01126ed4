"""The ordered rules that turn submit commands into job attributes.

A rule may read what earlier rules wrote, and may overwrite it.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from ..commands import COMMANDS, find_command
from ..draft import Draft
from ..job_template import Rule
from . import attributes, containers, credentials, files, policy, program, requirements, resources

_SPELLINGS = {command.attribute.lower(): command.attribute for command in COMMANDS}

_BEFORE_TABLE: tuple[Rule, ...] = (
    attributes.defaults,
    program.universe,
    program.initial_dir,
    containers.image,
    program.executable,
    program.signals,
    policy.status,
    policy.notification,
    policy.accounting,
    policy.concurrency_limits,
    policy.retries,
    policy.start_after,
    policy.depends_on,
    requirements.rank,
    attributes.appended_requirements,
    resources.cpus,
    resources.memory,
    resources.disk,
    resources.gpus,
)
# What most often varies comes last, so that few rules follow it.
_AFTER_TABLE: tuple[Rule, ...] = (
    policy.lease,
    policy.checkpoints,
    policy.deferral,
    containers.unapplied_commands,
    containers.services,
    files.input_files,
    containers.image_transfer,
    files.output_files,
    files.transfer_mode,
    *files.STREAMS,
    files.sizes,
    files.remaps,
    files.plugins,
    files.plugin_methods,
    credentials.proxy,
    credentials.token,
    credentials.s3_keys,
    program.environment,
    program.arguments,
    attributes.forced_by_configuration,
)


def rules_for(job: Draft, cluster: Mapping[str, object]) -> Iterator[Rule]:
    """The rules for a draft's commands. Each must be run before the next is asked for."""
    commands = {key: command for key in job.lines if (command := find_command(key))}
    yield from _BEFORE_TABLE
    for key, command in job.macros.extended.items():
        if key in job.lines:
            yield partial(attributes.extended, command)
    requests = {"RequestGPUs"}
    for key, command in commands.items():
        if command.name != "request_<name>":
            if command.kind or command.note:
                yield partial(attributes.from_table, key, command)
        elif attribute := resources.custom_attribute(job, key):
            requests.add(attribute)
            yield partial(resources.custom, key, attribute)
    yield from _AFTER_TABLE
    custom = dict(_custom_attributes(job, cluster))
    requests.update(attribute for key, attribute in custom.items() if key.startswith("my.request"))
    for varies in (False, True):
        yield partial(
            attributes.custom, {key: name for key, name in custom.items() if job.varies(key) == varies}
        )
    yield resources.gpu_properties
    requests.update(name for name in job.earlier if name.startswith("Request"))
    yield partial(requirements.requirements, sorted(requests, key=str.lower))


def _custom_attributes(job: Draft, cluster: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """The key of each `+Name` line, and its attribute as the ad already spells it."""
    keys = [key for key in job.lines if key.startswith("my.")]
    spellings = {name.lower(): name for name in (*cluster, *job.earlier)} if keys else {}
    for key in keys:
        name = key.removeprefix("my.")
        attribute = spellings.get(name) or _SPELLINGS.get(name) or job.lines[key].name[len("my.") :]
        if attributes.may_be_set(job, key, attribute):
            yield key, attribute
