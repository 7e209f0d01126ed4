"""The script that an allocation runs, and the settings that it gives the node.

The script holds the login, and reaches the engine as a private file or on standard input. So the login is on
no command line, in no environment and in no queue.
"""

import shlex
from collections.abc import Mapping

from msgspec import Struct, json

from roost.config import Config
from roost.config.macros import Location
from roost.config.settings import Setting, grow, pool, startd
from roost.matching import borrowed
from roost.protocol.transport.handshake import THIS_RELEASE

from ..startd.borrowed import Terms
from .sources import Source

SPEC_FD = 3
ATTACHED_CONTACT_TIMEOUT_S = 60
"""Shorter than the two minutes after which ssh gives up, so the jobs are gone before they start elsewhere."""

_INHERITED = (pool.TIMEZONE, pool.UID_DOMAIN, pool.HEARTBEAT_INTERVAL)
_IMPOSED = Location("<roost grow>")

# The braces make the shell read all of the script before it runs any, as it may come on standard input.
_SCRIPT = """\
#!/bin/sh
{{
exec 2>&1
ROOST_START_TIME=$(date +%s)
{prologue}
export ROOST_START_TIME ROOST_END_TIME ROOST_CPUS ROOST_MEMORY
exec {python} -P -m roost.daemons.master.borrowed_node {fd}<<'END_OF_SPEC'
{spec}
END_OF_SPEC
}}
"""


class NodeSpec(Struct):
    """All that a borrowed node is told."""

    name: str
    source: str
    cpus: int
    memory_mib: int
    gpus: int
    terms: Terms
    inherited: dict[str, str]
    """The pool's settings that hold for the node too."""
    settings: str
    """The text of the source's NODE_CONFIG."""
    is_attached: bool
    """Whether the allocation ends when its standard input does."""
    broker_url: str = ""
    certificate: str = ""
    secret: str = ""


def node_spec(config: Config, source: Source, name: str) -> NodeSpec:
    is_attached, timeout_s = not source.engine.state, config[grow.GROW_CONTACT_TIMEOUT]
    if is_attached:
        timeout_s = min(timeout_s, ATTACHED_CONTACT_TIMEOUT_S)
    inherited = (*_INHERITED, *[pool.FILESYSTEM_DOMAIN] * source.shares_files)
    return NodeSpec(
        name,
        source.name,
        source.cpus,
        source.memory_mib,
        source.gpus,
        Terms(source.walltime_s, source.idle_s, timeout_s),
        {setting.name: str(config[setting]) for setting in inherited},
        source.node_settings,
        is_attached,
    )


def node_script(source: Source, spec: NodeSpec) -> bytes:
    return _SCRIPT.format(
        prologue=source.engine.prologue,
        python=shlex.quote(source.python),
        fd=SPEC_FD,
        spec=json.encode([THIS_RELEASE, spec]).decode(),
    ).encode()


def node_config(spec: NodeSpec, more: Mapping[Setting[object], object]) -> Config:
    """The node's configuration. It reads none of the variables or files of the cluster's own HTCondor."""
    config = Config.from_text(spec.settings, "STARTD", path=f"The NODE_CONFIG of {spec.source}")
    given = {
        pool.FULL_HOSTNAME: spec.name,
        startd.NUM_CPUS: spec.cpus,
        startd.MEMORY: spec.memory_mib,
        **more,
    }
    for name, value in (spec.inherited | {setting.name: value for setting, value in given.items()}).items():
        config.define(name, str(value).replace("$", "$(DOLLAR)"), _IMPOSED)
    config[startd.START]  # So that a mistake is reported at its own line.
    config.define(startd.START.name, f"($(START)) && {borrowed.HAS_TIME}", _IMPOSED)
    config.define(borrowed.SOURCE, f'"{spec.source}"', _IMPOSED)
    config.define(borrowed.HOST, '"$(DETECTED_HOSTNAME)"', _IMPOSED)
    config.define(startd.STARTD_ATTRS.name, f"$(STARTD_ATTRS) {borrowed.SOURCE} {borrowed.HOST}", _IMPOSED)
    return config
