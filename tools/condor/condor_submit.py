"""condor_submit: queue the jobs of a submit description."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.classads import Expr, parse
from roost.config import Config, load
from roost.config.settings import submit as settings
from roost.jobs import attributes as attr
from roost.jobs.submit import Context, Description, Submission, expand
from roost.jobs.submit.queue import STANDARD_INPUT
from roost.jobs.submit.values import unquoted

from ..common.entry import command, warn
from ..common.options import Flag, Options, Parser
from . import interactive_job

if TYPE_CHECKING:
    from roost.client.pool import Pool

PARSER = Parser(
    "condor_submit [options] [NAME=VALUE...] [FILE | -]\n"
    "NAME=VALUE is read ahead of the file. With no FILE, or with -, standard input is read.\n"
    "With -interactive, no FILE is needed.\n"
    "With -queue and either NAME=VALUE or -append, no FILE is needed, and only - reads standard input.",
    Flag("f|ile", "FILE", "Read the submit commands from FILE"),
    Flag("a|ppend", "LINE", "Add a line ahead of each queue statement, so that it wins over the file"),
    Flag("q|ueue", "WORD...", "The queue statement, for a file that has none"),
    Flag("b|atch-name", "NAME", "The name under which condor_q groups the jobs"),
    Flag("batch-i|d", "ID", "The id under which condor_q groups the jobs"),
    Flag("ter|se", help="Print only the first and last job id"),
    Flag("v|erbose", help="Print each job's ad"),
    Flag("dry|-run", "FILE", "Write the job ads to FILE, or with - print them, and submit nothing"),
    Flag("du|mp", "FILE", "Like -dry-run, and look at none of the jobs' files"),
    Flag("dis|able", help="Do not check the jobs' inputs, outputs and logs"),
    Flag("allow-c|rlf-script", help="Only warn of an executable script with Windows line ends"),
    Flag("u|nused", help="Turn the warnings about unused lines off, or on if the configuration has them off"),
    Flag("max|jobs", "N", "Submit nothing if there are more than N jobs"),
    Flag("sin|gle-cluster", help="Make only one cluster, as Roost always does"),
    Flag("s|pool", help="Send the input files along; fetch the outputs with condor_transfer_data"),
    Flag("n|ame", "SCHEDD", "Submit to this schedd"),
    Flag("r|emote", "SCHEDD", "Both -name and -spool"),
    Flag("p|ool", "HOST", "The pool, which must be the one that CONDOR_CONFIG selects"),
    Flag("i|nteractive", help="Queue one job, and open a shell in it in place of its program"),
    Flag("cap|abilities", help="Say what the schedd can do"),
    Flag("fa|ctory"),
    Flag("de|bug"),
    Flag("ad|dr", "ADDRESS", refused="Select a pool with CONDOR_CONFIG, and a schedd with -name."),
    Flag("pas|sword", "WORD", refused="Select a pool, and with it your login, with CONDOR_CONFIG."),
)
# As attributes, these win over every way in which a file can set them.
_LABELS = {"batch-name": "+JobBatchName", "batch-id": "+JobBatchId"}


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    config = load(subsystem="SUBMIT")
    if "capabilities" in options:
        from .capabilities import capability_lines

        print(
            f"Schedd {options.value('name') or config.text('SCHEDD_NAME')}",
            *capability_lines(config),
            sep="\n",
        )
        return 0
    request = _Request(options, config)
    if target := options.last("dry-run", "dump"):
        if target.suffix:
            raise PARSER.error(f"Roost does not support -{target.name}:{target.suffix}.")
        _dry_run(request, config, target.name, target.values[0])
        return 0
    return _submit(request, config)


class _Request:
    """What one condor_submit is to submit: the description, and what the command line adds to it."""

    def __init__(self, options: Options, config: Config) -> None:
        self.options = options
        self.before: dict[str, str] = {}
        self.path: str | None = None
        self.owner = ""
        self.queue = " ".join(options.values("queue")) if "queue" in options else None
        if self.queue == "":
            raise PARSER.error("-queue requires at least one argument")
        self.spool = "spool" in options or "remote" in options
        self.check_files = "disable" not in options
        self.allow_crlf_script = "allow-crlf-script" in options
        self.is_interactive = "interactive" in options
        appended = []
        for flag, values, _ in options:
            name, equals, value = "".join(values).partition("=")
            if not flag and equals and name.strip().removeprefix("+").replace(".", "_").isidentifier():
                self.before[name.strip()] = value.strip()
            elif flag in ("", "file"):
                self._set_path(values[0])
            elif flag == "append" and values[0].lower().split()[:1] == ["queue"]:
                self.queue = values[0].strip()[len("queue") :]
            elif flag == "append":
                appended.append(values[0])
        labels = {
            attribute: Expr.of(unquoted(text)).text(old=True)
            for flag, attribute in _LABELS.items()
            if (text := options.value(flag))
        }
        if self.is_interactive:
            self.before = interactive_job.DEFAULTS | self.before
            labels |= interactive_job.OVERRIDES
        self.after = Description("-append", "\n".join(appended), labels)
        style = options.last("terse", "verbose")
        self.style = style.name if style else "verbose" if self.path == "-" else ""
        self.description = self._read(config, has_commands=bool(self.before or appended))

    def _set_path(self, path: str) -> None:
        if self.path not in (None, path):
            raise PARSER.error(f"Give one submit file at a time, not both {self.path} and {path}.")
        self.path = path

    def _read(self, config: Config, has_commands: bool) -> Description:
        if self.path is None and self.is_interactive:
            return interactive_job.default_description(config, with_queue=self.queue is None)
        if self.path is None and self.queue is not None and has_commands:
            return Description.parse("", "the command line")
        if self.path is None and (target := self.options.last("dry-run", "dump")):
            raise UserError(
                f"No submit filename was provided, and '{target.values[0]}' was given as the output filename "
                f"for -{target.name}.",
                hint=f"To print the job ads: condor_submit -{target.name} - FILE",
            )
        if self.path in (None, "-"):
            return Description.parse(read_text("-"), STANDARD_INPUT)
        return Description.read(self.path)

    def expand(self, context: Context, cluster: int) -> Submission:
        options, config, self.owner = self.options, context.config, context.owner
        toggles = sum(given.name == "unused" for given in options)
        try:
            submission = expand(
                self.description,
                context,
                cluster,
                before=self.before,
                after=self.after,
                queue=self.queue,
                max_jobs=options.integer("maxjobs"),
                warn_unused=config[settings.WARN_ON_UNUSED_SUBMIT_FILE_MACROS] != bool(toggles % 2),
            )
            return interactive_job.make_interactive(submission, config) if self.is_interactive else submission
        except UserError as error:
            error.outcome = "No jobs were submitted."
            raise


def _submit(request: _Request, config: Config) -> int:
    from roost.client.jobs.submission import send_inputs, submit

    from ..common.advice import warn_of_unmatchable

    with _open_pool(request.options, config) as pool:
        submission = submit(
            pool,
            request.expand,
            spool=request.spool,
            check_files=request.check_files,
            allow_crlf_script=request.allow_crlf_script,
            late=request.style != "verbose",
        )
        if request.spool:
            send_inputs(pool, submission)
        _report(request, submission, "Submitting job(s)", "submitted")
        if submission.jobs:
            warn_of_unmatchable(pool, request.owner, submission.cluster, submission.jobs)
        if not request.is_interactive:
            return 0
        from .interactive_shell import run_shell

        return run_shell(pool, submission.cluster[attr.CLUSTER_ID], request.spool)


def _open_pool(options: Options, config: Config) -> "Pool":
    from roost.client.jobs.ids import check_is_selected
    from roost.client.pool import Pool

    if wanted := options.value("pool"):
        check_is_selected(config, wanted)
    if schedd := options.last("name", "remote"):
        from ..common.job_selection import open_pool

        return open_pool(Options([schedd._replace(name="name")]))
    return Pool(config)


def _dry_run(request: _Request, config: Config, flag: str, path: str) -> None:
    context = Context(
        config,
        now=time.time(),
        touch_files="dump" not in request.options,
        spool=request.spool,
        check_files=request.check_files,
        allow_crlf_script=request.allow_crlf_script,
    )
    submission = request.expand(context, 1)
    if submission.jobs:
        now = int(time.time())
        submission.cluster.setdefault(attr.OWNER, b"undefined")
        submission.cluster.update(QDate=now, EnteredCurrentStatus=now)
    if path == "-":
        sys.stdout.writelines(_ad_texts(submission))
        print()
    else:
        with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.writelines(_ad_texts(submission))
    if flag == "dump":
        _report(request, submission, "Storing job ClassAd(s)", "submitted")
    else:
        _report(request, submission, "Dry-Run job(s)", "dry-run")


def _ad_texts(submission: Submission) -> Iterator[str]:
    """The first job in full, and each of the others as what differs from it."""
    for job in submission.jobs:
        yield (
            _lines((submission.cluster | job).items(), "=")
            if job[attr.PROC_ID] == 0
            else "\n" + _lines(job.items(), "=")
        )


def _lines(attributes: Iterable[tuple[str, object]], equals: str) -> str:
    return "".join(
        f"{name}{equals}{(parse(value) if isinstance(value, bytes) else Expr.of(value)).text(old=True)}\n"
        for name, value in attributes
    )


def _report(request: _Request, submission: Submission, heading: str, verb: str) -> None:
    count, cluster = submission.size, submission.cluster.get(attr.CLUSTER_ID)
    if request.style == "terse":
        if count:
            print(f"{cluster}.0 - {cluster}.{count - 1}")
    elif request.style == "verbose":
        print("" if request.path == "-" else heading)
        for job in submission.jobs:
            ad = sorted((submission.cluster | job).items(), key=lambda item: item[0].lower())
            print(f"** Proc {cluster}.{job[attr.PROC_ID]}:\n{_lines(ad, ' = ')}")
    else:
        print(heading + "." * (0 if submission.recipe else count))
        if count:
            print(f"{count} job(s) {verb} to cluster {cluster}.")
    sys.stdout.flush()
    warn(submission.warnings)


main = command(run)
