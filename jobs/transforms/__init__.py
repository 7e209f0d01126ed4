"""Job transforms (JOB_TRANSFORM_*), which edit new jobs, and submit requirements, which may refuse them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from roost.base.errors import UserError
from roost.base.text import printable
from roost.classads import ClassAd, Expr, is_true
from roost.config import Config
from roost.config.macros import Definition
from roost.config.settings import Setting
from roost.config.settings import policy as settings

from ..provenance import note_added_requirements

if TYPE_CHECKING:
    from .transform import Transform

__all__ = ["SubmitRules"]


class _Requirement(NamedTuple):
    name: str
    test: Expr
    reason: Expr | None
    is_warning: bool


class SubmitRules:
    """The configured job transforms and submit requirements, applied in that order."""

    def __init__(
        self, config: Config, transforms: "Sequence[Transform]", requirements: Sequence[_Requirement]
    ) -> None:
        self._config = config
        self._transforms = transforms
        self._requirements = requirements

    @classmethod
    def from_config(cls, config: Config) -> "SubmitRules":
        transforms = [
            _read_transform(definition, config)
            for name in _names(config, settings.JOB_TRANSFORM_NAMES)
            if (definition := config.definition(settings.JOB_TRANSFORM.named(name).name))
        ]
        requirements = [
            _Requirement(
                name,
                test,
                config[settings.SUBMIT_REQUIREMENT_REASON.named(name)],
                config[settings.SUBMIT_REQUIREMENT_IS_WARNING.named(name)],
            )
            for name in _names(config, settings.SUBMIT_REQUIREMENT_NAMES)
            if (test := config[settings.SUBMIT_REQUIREMENT.named(name)]) is not None
        ]
        return cls(config, transforms, requirements)

    def __bool__(self) -> bool:
        return bool(self._transforms or self._requirements)

    def apply(self, job: ClassAd, now: float, schedd: ClassAd | None = None) -> list[str]:
        """Edit the job, never its parent, and return warnings. Raises UserError if it is refused.

        In a requirement, MY is the schedd's ad and TARGET the job's.
        """
        from .editor import Editor

        editor = Editor(job, now, self._config)
        submitted = job.get("Requirements")
        for transform in self._transforms:
            transform.apply(editor)
        note_added_requirements(job, submitted)
        return [*editor.warnings, *self._check(job, now, schedd)]

    def _check(self, job: ClassAd, now: float, schedd: ClassAd | None) -> Iterable[str]:
        for rule in self._requirements:
            met = rule.test.evaluate(schedd, job, now)
            if is_true(met):
                continue
            if not isinstance(met, int | float):
                raise UserError(
                    f"Submit requirement {rule.name} evaluated to non-boolean.",
                    hint=f"For this job, {rule.test.text(old=True)} is {Expr.of(met)}.",
                )
            reason = rule.reason and rule.reason.evaluate(schedd, job, now)
            text = (
                printable(reason) if isinstance(reason, str) else f"Submit requirement {rule.name} not met."
            )
            if not rule.is_warning:
                raise UserError(text)
            yield text


def _read_transform(definition: Definition, config: Config) -> "Transform":
    from .transform import Transform  # It loads the submit language, which a schedd otherwise does without.

    return Transform(definition, config)


def _names(config: Config, row: Setting[tuple[str, ...]]) -> list[str]:
    return [name for name in config[row] if name.upper() != "NAMES"]
