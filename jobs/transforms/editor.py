"""Applying transform commands to a job's ad.

Only the job's own ad changes. An inherited attribute is deleted by setting it to undefined, and so one
that is undefined counts as absent. ClusterId and ProcId never change.
"""

import re

from roost.classads import UNDEFINED, ClassAd, Expr, portable, unparse
from roost.classads.ad import is_name
from roost.config import Config
from roost.config.macros import Definition, Location, MacroTable

from ..submit.ignored import ignored_attributes, is_ignored
from .steps import TransformStep

EVALUATED = "my.evaluated."
"""`$(MY.X)` is an attribute as written. With this prefix in place of `MY.`, it is the attribute's value."""

_IDENTITY = ("clusterid", "procid")
_ABSENT = Expr.of(UNDEFINED)


class Editor(MacroTable):
    """One job being transformed: its ad, and the macros that the transforms have set so far."""

    def __init__(self, job: ClassAd, now: float, config: Config) -> None:
        super().__init__()
        self.job = job
        self.now = now
        self.warnings: list[str] = []
        self._config = config

    def lookup(self, name: str) -> str | None:
        if name.startswith(EVALUATED):
            return _escape_macros(
                unparse(self.job.evaluate(name.removeprefix(EVALUATED), self.now), old=True)
            )
        if name.startswith("my."):
            value = self._get(name.removeprefix("my."))
            return None if value is None else _macro_text(value)
        own = super().lookup(name)
        return self._config.lookup(name) if own is None else own

    def perform(self, step: TransformStep, where: Location) -> None:
        if step.value is None:
            self._move(step)
        elif step.keyword == "EVALMACRO":
            text = _macro_text(step.value.evaluate(self.job, None, self.now))
            self.definitions[step.name.lower()] = Definition(step.name, text, where)
        elif step.keyword == "EVALSET":
            self._set(step.name, portable(step.value.evaluate(self.job, None, self.now)))
        elif step.keyword == "SET" or self._get(step.name) is None:
            self._set(step.name, step.value)

    def _move(self, step: TransformStep) -> None:
        """COPY, RENAME or DELETE. All values are read before any is written."""
        moves = [(old, new, value) for old, new in self._pairs(step) if (value := self._get(old)) is not None]
        if step.keyword != "DELETE":
            moves = [move for move in moves if is_name(move[1])]
        if step.keyword != "COPY":
            for old, _, _ in moves:
                self._delete(old)
        for _, new, value in moves:
            if new:
                self._set(new, value)

    def _pairs(self, step: TransformStep) -> list[tuple[str, str]]:
        if step.pattern is None:
            return [(step.name, step.new_name)]
        matches = ((name, step.pattern.search(name)) for name in self.job)
        return [(name, _filled(step.new_name, (m[0], *m.groups("")))) for name, m in matches if m]

    def _get(self, name: str) -> object | None:
        value: object = self.job.get(name)
        return None if value == _ABSENT else value

    def _set(self, name: str, value: object) -> None:
        if name.lower() not in _IDENTITY:
            self.job[name] = value
            if is_ignored(name):
                found = ignored_attributes({name: value})
                self.warnings += (f"{warning}\n  A job transform of the pool sets it." for warning in found)

    def _delete(self, name: str) -> None:
        if name.lower() not in _IDENTITY:
            self.job.pop(name)
            if name in self.job:
                self.job[name] = UNDEFINED


def _filled(template: str, groups: tuple[str, ...]) -> str:
    return re.sub(r"\\(\d)", lambda digit: "".join(groups[int(digit[1]) : int(digit[1]) + 1]), template)


def _macro_text(value: object) -> str:
    return _escape_macros(value if isinstance(value, str) else unparse(value, old=True))


def _escape_macros(text: str) -> str:
    """Escape `$`, so that a `$(...)` in a job's text cannot read the schedd's macros or environment."""
    return text.replace("$", "$(DOLLAR)")
