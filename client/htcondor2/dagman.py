"""DAGMan, which steers a running DAG, and the DAG parts of Submit."""

import os
import warnings
from collections.abc import Mapping

from roost import classads
from roost.base.errors import UserError
from roost.jobs.dag.control import MODE, REASON, THROTTLE_ATTRIBUTES, Mode

from ..classad2 import ClassAd
from .session import HTCondorException, selected, translated

_THROTTLES = {
    "max_nodes" if field == "max_jobs" else field: name for field, name in THROTTLE_ATTRIBUTES.items()
}


class DagOptionError(HTCondorException, RuntimeError):
    """A bad option of from_dag, for which HTCondor raises RuntimeError."""


class DAGMan:
    """A running DAG, by its job's cluster. Each method returns once DAGMan has applied the request."""

    def __init__(self, dag_id: int) -> None:
        if not isinstance(dag_id, int):
            raise TypeError("dag_id must be an integer")
        self._dag_id = dag_id

    @property
    def dag_id(self) -> int:
        return self._dag_id

    def halt(self, reason: str | None = None, pause: bool | None = None) -> tuple[bool, str]:
        """Start no more nodes. The DAG ends when its jobs have, unless `pause` keeps it for `resume`."""
        mode, done = (Mode.PAUSE, "Paused") if pause else (Mode.HALT, "Halted")
        return self._set_mode(mode, reason or "", done)

    def resume(self) -> tuple[bool, str]:
        return self._set_mode(Mode.RUN, "", "Resumed")

    def throttle(self, **kwargs: int | None) -> ClassAd | str:
        """Set max_nodes, max_idle, max_pre, max_hold, max_post or max_submits.

        Returns all the throttles now in force, or the text of an error.
        """
        asked = {name: value for key, name in _THROTTLES.items() if (value := kwargs.get(key)) is not None}
        if not asked:
            return "No valid throttle specified"
        if not all(isinstance(value, int) for value in asked.values()):
            return "A throttle must be a whole number"
        try:
            return ClassAd(self._steer(asked).project(list(_THROTTLES.values())))
        except UserError as error:
            return str(error)

    def _set_mode(self, mode: Mode, reason: str, done: str) -> tuple[bool, str]:
        try:
            self._steer({MODE: mode.value, REASON: reason})
        except UserError as error:
            return False, str(error)
        return True, f"{done} DAG {self._dag_id}"

    def _steer(self, values: Mapping[str, object]) -> classads.ClassAd:
        from ..jobs.dags import steer

        with selected().borrow() as pool:
            return steer(pool, self._dag_id, values)


@translated()
def dag_description(filename: str, options: Mapping[str, int | bool | str]) -> str:
    """Write and return the description of a DAG's job. As in HTCondor, a bad DAG fails when it runs."""
    from roost.jobs.dag.options import DagOptions
    from roost.jobs.dag.submit_file import prepare

    if not (isinstance(options, Mapping) and all(isinstance(key, str) for key in options)):
        raise TypeError("options must be a dict whose keys are strings")
    try:
        parsed = DagOptions.of(options)
    except UserError as error:
        raise DagOptionError(str(error)) from None
    prepared = prepare([os.fspath(filename)], parsed, selected().config, lenient=True)
    for warning in prepared.warnings:
        warnings.warn(warning, stacklevel=4)
    return prepared.text


def print_dag_options() -> None:
    """Print the options that from_dag takes. `condor_submit_dag -help` says what each does."""
    from roost.jobs.dag.options import option_types

    for name, kind in option_types().items():
        print(f"{name:<24}{kind}")
