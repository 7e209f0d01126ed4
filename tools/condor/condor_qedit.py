"""condor_qedit: change attributes of queued jobs. All of the changes are made, or none."""

import sys
from collections.abc import Iterator

from roost.base.errors import UserError
from roost.base.text import read_text, split_list
from roost.classads import Expr, ParseError, parse
from roost.classads.ad import is_name
from roost.client.jobs.ids import job_id
from roost.client.pool import Pool
from roost.config.macros import Lines
from roost.jobs.submit.ignored import ignored_attributes
from roost.protocol.messages.common import WHOLE_CLUSTER
from roost.protocol.messages.requests import Selection

from ..common import job_selection
from ..common.entry import command, warn
from ..common.options import VERSION_FLAG, Flag, Options, Parser

PARSER = Parser(
    "condor_qedit [options] (CLUSTER[.PROC]... | OWNER | -constraint EXPR) (NAME VALUE | NAME=VALUE)...\n"
    "Set attributes of queued jobs. A VALUE is an expression, so a string needs its quotes: '\"text\"'",
    job_selection.CONSTRAINT_FLAG,
    Flag("o|wner", "OWNER", "This user's jobs"),
    Flag("j|obids", "ID,ID", "These jobs or clusters"),
    Flag("ed|its", "FILE", "Read lines of NAME = VALUE from FILE"),
    Flag("dry|-run", help="Count the jobs, and change nothing"),
    *job_selection.SCHEDD_FLAGS,
    VERSION_FLAG,
    Flag("for|ward", refused="It has no grid universe to forward edits to."),
    dashed_words=True,
)
_UNCHANGED = "No attributes were set."


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    selection, words = _selection(options)
    edits = {name: _value(name, text) for name, text in (*_from_files(options), *_from_words(words))}
    if not edits:
        raise PARSER.error("You did not specify any attributes to set.")
    with job_selection.open_pool(options) as pool:
        if "dry-run" in options:
            count = sum(sum(group.counts.values()) for group in pool.summary(selection).groups)
        else:
            count = _edit(pool, selection, edits)
    if not count:
        print(f'Failed to set attribute "{next(iter(edits))}" {_describe(selection)}', file=sys.stderr)
        print(f"Queue transaction failed.  {_UNCHANGED}", file=sys.stderr)
        return 1
    for name in edits:
        print(f'{"Can " * ("dry-run" in options)}Set attribute "{name}" for {count} matching jobs.')
    warn(ignored_attributes(edits))
    return 0


def _edit(pool: Pool, selection: Selection, edits: dict[str, Expr]) -> int:
    acted = pool.edit(selection, edits)
    for job, obstacle in acted.unchanged:
        if obstacle == "denied":
            print(f"Permission denied to edit job {job}", file=sys.stderr)
        elif obstacle == "not_found" and acted.changed:
            print(f"Job {job} not found", file=sys.stderr)
    return len(acted.changed)


def _selection(options: Options) -> tuple[Selection, list[str]]:
    """The jobs, and the words that are left. If nothing else selects jobs, the first word is an owner."""
    words = options.words
    leading = next((index for index, word in enumerate(words) if not job_id(word)), len(words))
    named = [*words[:leading], *options.values("owner"), *split_list(",".join(options.values("jobids")))]
    constraints = list(filter(str.strip, options.values("constraint")))
    if not named and not constraints:
        if not words or "=" in words[0]:
            raise PARSER.error("You did not specify any jobs")
        named, leading = words[:1], 1
    return job_selection.selection_of(named, constraints), words[leading:]


def _from_words(words: list[str]) -> Iterator[tuple[str, str]]:
    pending = iter(words)
    for word in pending:
        name, equals, text = word.partition("=")
        if (value := text if equals else next(pending, None)) is None:
            raise PARSER.error(f"{name} needs a value after it.")
        yield name.strip(), value


def _from_files(options: Options) -> Iterator[tuple[str, str]]:
    for path in options.values("edits"):
        for line in (lines := Lines(read_text(path), path)):
            if "=" not in line:
                raise UserError(f"{lines.where}: {line}", expected="NAME = VALUE", outcome=_UNCHANGED)
            yield from _from_words([line])


def _value(name: str, text: str) -> Expr:
    if not is_name(name):
        raise UserError(f'Update aborted, illegal attribute-name specified for attribute "{name}".')
    try:
        return parse(text, old=True)
    except ParseError as error:
        raise UserError(
            f"Update aborted, illegal value for : {name}",
            outcome=f"{error.reason}. {_UNCHANGED}",
            hint=f"A string needs double quotes that the shell leaves alone: {name} '\"text\"'",
        ) from None


def _describe(selection: Selection) -> str:
    match selection:
        case Selection([job], [], "") if job.proc != WHOLE_CLUSTER:
            return f"for job {job}."
    clauses = (job_selection.conjunction([job_selection.named_clause(selection)]), selection.constraint)
    return f"by constraint: {' && '.join(filter(None, clauses))}"


main = command(run)
