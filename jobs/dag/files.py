"""The paths of a DAG run's logs and rescue DAGs, and the lock that prevents a second run."""

import fcntl
import os
import re
from collections.abc import Mapping, Sequence

from roost.base.errors import UserError
from roost.config import Config
from roost.config.loading import ConfigReader
from roost.config.settings import dagman as settings

from .graph import Dag
from .options import DagOptions

SAVE_FOLDER = "save_files"


class RunFiles:
    """The paths of one DAG run's files. They are named after the first DAG file, and start with `folder`."""

    def __init__(self, paths: Sequence[str], options: DagOptions, folder: str = "") -> None:
        self._options = options
        self._folder = folder
        first = self._first = os.path.join(folder, paths[0])
        self._rescue_stem = first + ("_multi.rescue" if len(paths) > 1 else ".rescue")
        self.description = first + ".condor.sub"
        self.output = first + ".lib.out"
        self.error = first + ".lib.err"
        self.dagman_log = first + ".dagman.log"
        self.nodes_log = first + ".nodes.log"
        self.journal = first + ".journal"
        self.metrics = first + ".metrics"
        self.halt = first + ".halt"
        self.lock = os.path.join(folder, options.lockfile) if options.lockfile else first + ".lock"
        moved = os.path.join(folder, options.outfile_dir, os.path.basename(first))
        self.debug_log = (moved if options.outfile_dir else first) + ".dagman.out"

    def place_nodes_log(self, template: str, job: Mapping[str, object]) -> None:
        """Apply DAGMAN_DEFAULT_NODE_LOG. `job` has the values of the macros that depend on the DAG's job."""
        folder, name = os.path.split(self._first)
        macros = {"DAG_DIR": folder or os.curdir, "DAG_FILE": name, **job}

        def value(macro: re.Match[str]) -> str:
            if macro[1] not in macros:
                raise UserError(f"DAGMAN_DEFAULT_NODE_LOG has {macro[0]}.", expected=", ".join(macros))
            return str(macros[macro[1]])

        self.nodes_log = os.path.normpath(re.sub(r"@\((\w*)\)", value, template))

    def rescue(self, number: int) -> str:
        return f"{self._rescue_stem}{number:03d}"

    def save_point(self, name: str) -> str:
        """The path of a save point. A bare name is in a folder beside the DAG file."""
        if os.path.dirname(name):
            return os.path.join(self._folder, name)
        return os.path.join(os.path.dirname(self._first), SAVE_FOLDER, name)

    def rescue_numbers(self) -> list[int]:
        folder, stem = os.path.split(self._rescue_stem)
        endings = (name[len(stem) :] for name in os.listdir(folder or os.curdir) if name.startswith(stem))
        return sorted(int(ending) for ending in endings if len(ending) == 3 and ending.isdecimal())

    def retire_rescues(self, after: int) -> None:
        """Rename the rescue DAGs with a number above `after` to .old, so that none is resumed from."""
        for number in self.rescue_numbers():
            if number > after:
                os.replace(self.rescue(number), self.rescue(number) + ".old")

    def starting_point(self, config: Config) -> tuple[str, int]:
        """The path and number of the rescue DAG or save point to resume from, or "" and 0 if none."""
        options = self._options
        if options.load_save:
            # Roost 0.1 kept the folder where the DAG was submitted.
            paths = (
                self.save_point(options.load_save),
                os.path.join(self._folder, SAVE_FOLDER, options.load_save),
            )
            return next(filter(os.path.exists, paths), paths[0]), 0
        if options.rescue_file:
            path = os.path.join(self._folder, options.rescue_file)
            numbers = (
                n for n in self.rescue_numbers() if os.path.abspath(self.rescue(n)) == os.path.abspath(path)
            )
            return path, next(numbers, 0)
        if options.do_rescue_from:
            return self.rescue(options.do_rescue_from), options.do_rescue_from
        automatic = (
            config[settings.DAGMAN_AUTO_RESCUE] if options.auto_rescue is None else options.auto_rescue
        )
        latest = max(self.rescue_numbers(), default=0) if automatic else 0
        return self.rescue(latest) if latest else "", latest

    def take_lock(self) -> int:
        """Lock the lock file until the returned descriptor is closed. An interrupted run leaves the file."""
        descriptor = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o644)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise UserError(
                f"This DAG is running already: {self.lock} is locked.",
                hint="Wait for it to end, or remove it with condor_rm.",
            ) from None
        return descriptor

    def dag_config(self, dag: Dag, config: Config) -> Config:
        """A copy of `config` overridden by the DAG's CONFIG file, or `config` itself if there is none."""
        given = self._options.config and os.path.abspath(os.path.join(self._folder, self._options.config))
        if given and dag.config_file not in ("", given):
            raise UserError(f"A DAG has one configuration file, not both {given} and {dag.config_file}.")
        if not (path := given or dag.config_file or config[settings.DAGMAN_CONFIG_FILE]):
            return config
        from copy import copy

        own = copy(config)
        own.definitions, own.sources, own.warnings = dict(config.definitions), list(config.sources), []
        ConfigReader(own).read_source(path, "The DAG's configuration")
        return own


def check_names(dag: Dag, config: Config) -> None:
    """Refuse a name with a +, unless the DAG's own configuration allows it."""
    if dag.name_errors and not config[settings.DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS]:
        raise dag.name_errors[0]
