"""`depends_on`: the jobs that must end before this one may start."""

import re
from typing import NamedTuple

CONDITIONS = ("afterok", "afterany", "afternotok")
MAX_DEPENDENCIES = 10_000

_SEPARATORS = r"[\s,:]+"
_JOB = r"([0-9]{1,9})(?:\.([0-9]{1,9}))?"


class Dependency(NamedTuple):
    """One condition on one job or, with no `proc`, on every job of a cluster."""

    condition: str
    cluster: int
    proc: int | None = None

    @property
    def target(self) -> str:
        return str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"

    def __str__(self) -> str:
        return f"{self.condition}:{self.target}"


def parse_dependencies(text: str) -> list[Dependency]:
    """Read `afterok:12, afterany:13.0`, dropping repeats. Raises ValueError.

    A condition holds for every id up to the next condition, as in `afterok:12:13`.
    An id before any condition means `afterok`.
    """
    found: dict[Dependency, None] = {}
    condition, needs_job = CONDITIONS[0], False
    for word in filter(None, re.split(_SEPARATORS, text)):
        if word.lower() in CONDITIONS:
            if needs_job:
                break
            condition, needs_job = word.lower(), True
        elif (job := re.fullmatch(_JOB, word)) and int(job[1]) > 0:
            found[Dependency(condition, int(job[1]), int(job[2]) if job[2] else None)] = None
            needs_job = False
        else:
            raise ValueError(f"'{word}' is neither a job id nor one of {', '.join(CONDITIONS)}")
        if len(found) > MAX_DEPENDENCIES:
            raise ValueError(f"a job may depend on at most {MAX_DEPENDENCIES:,} others")
    if needs_job:
        raise ValueError(f"{condition} is followed by no job id")
    return list(found)


def format_dependencies(dependencies: list[Dependency]) -> str:
    """The value of the job attribute DependsOn."""
    return ",".join(map(str, dependencies))
