"""Findings and reports, which every explanation is made of, as lines of text and as JSON."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


class Finding(NamedTuple):
    """One fact or problem about a job, with its evidence and what to do about it."""

    kind: str
    """A stable name for programs. docs/reference/why.md lists the kinds."""
    text: str
    details: Sequence[str] = ()
    fix: str = ""
    fatal: bool = False
    """True if the job will not run until someone changes something."""

    def lines(self) -> list[str]:
        lines = [self.text, *(f"    {detail}" for detail in self.details)]
        return [escape_controls(line) for line in lines + [f"  Fix: {self.fix}"] * bool(self.fix)]


class Report(NamedTuple):
    """The explanation of one job, cluster or file: a headline and its findings."""

    subject: str
    """Such as "12.0", "12" or a file's name."""
    status: str
    headline: str
    findings: Sequence[Finding] = ()

    @property
    def never(self) -> bool:
        return any(finding.fatal for finding in self.findings)

    def lines(self) -> list[str]:
        lines = [escape_controls(self.headline)]
        for finding in self.findings:
            first, *rest = finding.lines()
            lines += [f"- {first}", *rest]
        return lines

    def about(self, who: str) -> list[Finding]:
        """The main findings, labelled with `who`, for a report that covers several jobs."""
        main = [finding for finding in self.findings if finding.kind not in ("attempts", "avoided")]
        first = main[0] if main else Finding(self.status, self.headline)
        return [first._replace(text=f"{who} ({self.status}): {first.text}"), *main[1:]]

    def to_json(self) -> dict[str, Any]:
        findings = [finding._asdict() | {"details": list(finding.details)} for finding in self.findings]
        return self._asdict() | {"never": self.never, "findings": findings}


def escape_controls(line: str) -> str:
    """Escape control characters, so that a job's text cannot control the user's terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)
