"""Match-time substitution: expanding $$() from the matched slot, and recording job_machine_attrs.

The job's own $$() text is never replaced, so each run expands it afresh. Substituted text is not scanned for
more $$().
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from roost.base.text import split_list
from roost.classads import ERROR, ClassAd, Expr, ParseError, parse, portable, unparse
from roost.classads.ad import is_name

from .privacy import public_ad

MAX_EXPANDED_CHARS = 2**20
"""The most that the expansions may add to one job."""

_OPENING = "$$("
# The bounds keep the search linear in a text full of unclosed openings.
_REFERENCE = re.compile(r"\$\$\((\[(?:(?!\$\$\(\[).)*?\]|[\w.]+(?::(?:(?!\$\$\()[^)])*)?)\)", re.DOTALL)


class Expanded(NamedTuple):
    attributes: dict[str, object]
    """The attributes with $$() expanded for this run, by name."""
    records: dict[str, object]
    """The MATCH_X and MATCH_EXP_X attributes to store in the job's ad."""


def needs_expansion(ad: ClassAd) -> bool:
    """Whether one of the ad's own attributes has a $$(. Callers must check the cluster's ad separately."""
    return any(_may_expand(key, value) for key, value in ad.attrs.items())


def expand_matched(job: ClassAd, slot: ClassAd, now: float) -> Expanded:
    """Expand the job's $$() references against a slot. Raises ValueError with the hold reason."""
    expansion = _Expansion(job, slot, now)
    attributes = expansion.attributes()
    records = {
        f"MATCH_EXP_{name}": value for name, value in attributes.items() if name not in expansion.revealing
    } | expansion.used
    return Expanded(attributes, {name: value for name, value in records.items() if is_name(name)})


def match_changes(
    job: ClassAd, slot: ClassAd, now: float, system_attrs: Iterable[str] = (), history_length: int = 1
) -> dict[str, object]:
    """What a job that is about to start records: each MachineAttrX0, and LastMatchName0."""
    names, _ = _recorded(job, now, system_attrs, history_length)
    changes: dict[str, object] = {
        f"MachineAttr{name}0": portable(slot.evaluate(name, now, job)) for name in names
    }
    if job.integer("LastMatchListLength", now, 0) > 0:
        changes["LastMatchName0"] = slot.string("Name", now, "")
    return changes


def rotated_history(
    job: ClassAd, now: float, system_attrs: Iterable[str] = (), history_length: int = 1
) -> dict[str, object]:
    """What changes when a run ends: each record moves from 0 to 1, 1 to 2 and so on, and 0 stays."""
    names, length = _recorded(job, now, system_attrs, history_length)
    lengths = {f"MachineAttr{name}": length for name in names}
    lengths["LastMatchName"] = job.integer("LastMatchListLength", now, 0)
    changes: dict[str, object] = {}
    for prefix, length in lengths.items():
        for index in range(1, length):
            if (newer := job.get(f"{prefix}{index - 1}")) is None:
                break
            changes[f"{prefix}{index}"] = newer
    return changes


def _recorded(job: ClassAd, now: float, system_attrs: Iterable[str], length: int) -> tuple[list[str], int]:
    """The slot's attributes that this job records, and for how many runs."""
    length = max(length, job.integer("JobMachineAttrsHistoryLength", now, 0))
    names = (*system_attrs, *split_list(job.string("JobMachineAttrs", now, ""))) if length > 0 else ()
    return [name for name in names if is_name(f"MachineAttr{name}{length}")], length


def _may_expand(key: str, value: object) -> bool:
    if type(value) is str:
        return _OPENING in value and not key.startswith("match_")
    return type(value) is Expr and b"$$(" in value.wire and not key.startswith("match_")


class _Expansion:
    def __init__(self, job: ClassAd, slot: ClassAd, now: float) -> None:
        self._job = job
        self._slot = slot
        self._now = now
        self._added = 0
        self._name = ""
        self.used: dict[str, object] = {}
        self.revealing: set[str] = set()
        """The public attributes into which a private value was expanded. No record is kept of them."""

    def attributes(self) -> dict[str, object]:
        job = self._job
        expanded: dict[str, object] = {}
        for key, value in job.flattened().attrs.items():
            if _may_expand(key, value):
                self._name = job.spelling(key)
                if (new := self._expanded(value)) != value:
                    expanded[self._name] = new
        return expanded

    def _expanded(self, value: object) -> object:
        if isinstance(value, str):
            text = _REFERENCE.sub(lambda found: self._text(found[1]), value)
            if portable(text) is ERROR:
                raise _failure(f"{self._name}: too long for text that is not UTF-8")
            return text
        # In an expression a reference can stand only within a string, so quotes are escaped on both sides.
        text = unparse(value, old=True)
        text = _REFERENCE.sub(
            lambda found: self._text(found[1].replace('\\"', '"')).replace('"', '\\"'), text
        )
        try:
            return parse(text, old=True)
        except ParseError:
            raise _failure(unparse(value, old=True)) from None

    def _text(self, body: str) -> str:
        text = self._evaluated(body) if body.startswith("[") else self._looked_up(body)
        self._added += len(text)
        if self._added > MAX_EXPANDED_CHARS:
            raise _failure(f"{body}: more than {MAX_EXPANDED_CHARS:,} characters")
        return text

    def _evaluated(self, body: str) -> str:
        try:
            expr = parse(f"string({body[1:-1]})", old=True)
        except ParseError:
            raise _failure(body) from None
        value = expr.evaluate(self._job, self._slot, self._now)
        if not isinstance(value, str):
            raise _failure(body)
        public = public_ad(self._job)
        if public is not self._job and expr.evaluate(public, self._slot, self._now) != value:
            self.revealing.add(self._name)
        return value

    def _looked_up(self, body: str) -> str:
        name, colon, default = body.partition(":")
        if name.upper() == "DOLLARDOLLAR":
            return "$$"
        value = self._slot.get(name, default if colon else None)
        if value is None or "." in name:
            raise _failure(name)
        self.used[f"MATCH_{name}"] = value
        return value if isinstance(value, str) else unparse(value, old=True)


def _failure(name: str) -> ValueError:
    return ValueError(f"Cannot expand $$ expression ({name}).")
