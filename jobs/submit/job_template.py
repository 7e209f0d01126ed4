"""Building the jobs of one queue statement by recomputing only what differs from the first job.

The first job runs every rule, and records what each read and wrote. For a later job a rule runs again only if
it read a command whose macros vary, touched an attribute that has changed, or compared one with a threshold
that it has since crossed. Other rules would give the same result.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .draft import Attributes, Draft, may_exceed
from .values import WireValue

Rule = Callable[[Draft], None]

ABSENT = b"undefined"


class _Step(NamedTuple):
    """A rule as it ran for the first job."""

    rule: Rule
    varies: bool
    touched: set[str]
    thresholds: list[tuple[str, int, bool]]
    earlier: Attributes
    written: Attributes


class JobTemplate:
    """The first job's whole ad (`first`), and the rules to run again for each later job."""

    def __init__(self, draft: Draft, rules: Iterable[Rule]) -> None:
        self._draft = draft
        self._steps: list[_Step] = []
        self.first = ad = draft.earlier
        for rule in rules:
            draft.written, draft.attributes_read, draft.thresholds_read = {}, set(), {}
            draft.read_varying = False
            rule(draft)
            touched = draft.attributes_read.union(draft.written)
            thresholds = [(*question, answer) for question, answer in draft.thresholds_read.items()]
            # Nothing before the first rule that varies can ever change.
            if draft.read_varying or (self._steps and (touched or thresholds)):
                self._steps.append(
                    _Step(rule, draft.read_varying, touched, thresholds, dict(ad), draft.written)
                )
            ad.update(draft.written)
        draft.written, draft.attributes_read = {}, set()

    def varying_attributes(self) -> set[str]:
        """Those of the first job's attributes that a later job may change."""
        varying: set[str] = set()
        for step in self._steps:
            if step.varies or not varying.isdisjoint(step.touched.union(each[0] for each in step.thresholds)):
                varying.update(step.written)
        return varying

    def changes(self) -> dict[str, WireValue | None]:
        """How the job that the macros now describe differs from the first. None marks an absent attribute."""
        draft = self._draft
        changes = draft.changes = {}
        for rule, varies, touched, thresholds, earlier, before in self._steps:
            if (
                not varies
                and touched.isdisjoint(changes)
                and not (thresholds and _crosses(changes, thresholds))
            ):
                continue
            draft.earlier = earlier
            written = draft.written = {}
            rule(draft)
            for name, value in written.items():
                old = before.get(name)
                if value != old or type(value) is not type(old):
                    changes[name] = value
                elif name in changes:
                    del changes[name]
            for name in before:
                if name not in written:
                    changes.setdefault(name, earlier.get(name))
        return changes


def _crosses(changes: dict[str, WireValue | None], thresholds: list[tuple[str, int, bool]]) -> bool:
    for name, threshold, answer in thresholds:
        if name in changes and may_exceed(changes[name], threshold) != answer:
            return True
    return False


def difference(ad: Attributes, parent: Attributes) -> Attributes:
    """What an ad must hold itself so that, with the parent behind it, it reads as `ad` does."""
    own = {
        name: value
        for name, value in ad.items()
        if value != parent.get(name) or type(value) is not type(parent[name])
    }
    return own | {name: ABSENT for name in parent if name not in ad}
