"""Starting and stopping a personal pool's sources of borrowed nodes, and asking how they stand."""

import os
import shlex
from collections.abc import Mapping, Sequence
from datetime import timedelta

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.config import Config, load, pool_paths
from roost.config.loading import ConfigReader
from roost.config.settings import Setting, grow
from roost.daemons.provisioner import sources
from roost.protocol.messages.grow import SourceState

from ..pool import Pool
from .personal_pool import PersonalPool, poll

STOP_TIMEOUT_S = 60

SourceSettings = Mapping[Setting[object], object]
"""Values for the GROW_<name>_* settings. None leaves one as it is."""


def list_sources(master: PersonalPool) -> list[SourceState]:
    with Pool(_config_of_running(master)) as pool:
        return pool.sources().sources


def start_source(master: PersonalPool, name: str, settings: SourceSettings) -> SourceState:
    """Save a source, in place of any that was saved under its name, and have the pool use it."""
    sources.check_name(name := name.lower())
    config = _config_of_running(master)
    text = "".join(
        setting_line(row.named(name), value) for row, value in settings.items() if value is not None
    )
    _check_source(config, name, text)
    _save(config, name, text)
    master.reconfigure([])
    with Pool(config) as pool:
        return next(each for each in pool.sources(reconfigure=True).sources if each.name == name)


def stop_sources(master: PersonalPool, names: Sequence[str] = ()) -> list[str]:
    """Stop these sources, or all, and wait until their engines have ended their allocations."""
    config = _config_of_running(master)
    configured = sources.configured_names(config)
    known = list(dict.fromkeys([*configured, *sources.saved_names(config)]))
    chosen = list(dict.fromkeys(map(str.lower, names))) or known
    if unknown := [name for name in chosen if name not in known]:
        raise UserError(f"The pool has no source of nodes named {unknown[0]}.", expected=", ".join(known))
    for name in chosen:
        if name in configured:
            _save(config, name, setting_line(grow.MAX_NODES.named(name), 0))
        else:
            os.unlink(sources.saved_path(config, name))
    with Pool(config) as pool:
        pool.sources(reconfigure=True)
        _await_no_allocations(pool, chosen)
    return chosen


def as_words(words: Sequence[str]) -> str | None:
    """The value of a setting that is split as `sh` would. A plain string is one word."""
    return shlex.join([words] if isinstance(words, str) else map(str, words)) or None


def _config_of_running(master: PersonalPool) -> Config:
    master.daemons()  # It raises if the pool is not running.
    return load(master.config_path, pool_paths.PROVISIONER)


def _save(config: Config, name: str, text: str) -> None:
    os.makedirs(pool_paths.state_dir(config, pool_paths.PROVISIONER), mode=0o700, exist_ok=True)
    os.makedirs(sources.saved_dir(config), exist_ok=True)
    replace_file(sources.saved_path(config, name), text.encode(), 0o600)


def _await_no_allocations(pool: Pool, names: Sequence[str]) -> None:
    def remaining() -> list[SourceState]:
        return [each for each in pool.sources().sources if each.name in names and each.allocations]

    if not poll(lambda: not remaining(), STOP_TIMEOUT_S) and (late := remaining()):
        raise UserError(
            f"{late[0].engine} has not yet ended {', '.join(each.name for each in late[0].allocations)}.",
            outcome=late[0].problem,
            hint="The pool goes on cancelling. See `roost grow list`.",
        )


def _check_source(config: Config, name: str, text: str) -> None:
    """Raise UserError now for whatever the provisioner would refuse."""
    from roost.daemons.provisioner.commands import find_program
    from roost.daemons.provisioner.plan import make_plan
    from roost.daemons.startd.effects import MachineFacts

    try:
        ConfigReader(config).read(text, "roost grow")
        source = sources.read_source(config, name)
        make_plan(config, [source], MachineFacts())
        find_program(source.engine, source.engine.submit[0])
    except UserError as error:
        error.outcome = "Nothing was changed."
        raise


def setting_line(setting: Setting[object], value: object) -> str:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    text = str(round(seconds) if isinstance(seconds, float) else value)
    if not text.isprintable() or text.endswith("\\"):
        raise UserError(f"{text!a} cannot be part of {setting.name}.", expected="one line of printable text")
    return f"{setting.name} = {text.replace('$', '$(DOLLAR)')}\n"
