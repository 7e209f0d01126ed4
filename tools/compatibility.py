"""Generates a page: `python -m roost.tools.compatibility > docs/reference/compatibility.md`.

Submit commands and universes come from the tables that the submit language itself uses.
"""

from collections.abc import Iterable
from itertools import groupby

from roost.jobs.submit.commands import COMMANDS, NO_EFFECT, REFUSED, WARNS, WORKS
from roost.jobs.submit.ignored import WITHOUT_COMMAND
from roost.jobs.submit.rules.program import OTHER_UNIVERSES, UNIVERSES

PROVIDED_TOOLS = """classad_eval condor_chirp
    condor_config_val condor_continue condor_dagman condor_drain condor_history
    condor_hold condor_prio condor_q condor_qedit condor_reconfig condor_release condor_reschedule
    condor_restart condor_rm condor_ssh_to_job condor_status condor_submit condor_submit_dag condor_suspend
    condor_tail condor_transfer_data condor_userprio condor_vacate_job condor_version condor_wait
    condor_watch_q condor_advertise condor_dag_checker condor_run condor_transform_ads condor_who
    htcondor"""

UPSTREAM_FILES_PASSING = 85
"""Of the 93 that `_SCORE` describes. It is measured by hand, since those tests are not in this project."""

_SCORE = f"""\
**{UPSTREAM_FILES_PASSING} of 93** files of HTCondor's own pytest suite pass on Roost, unmodified.

- The files are those in `src/condor_tests` of HTCondor 25.14 (commit 7491a145) that test what a user can see.
  The other 124 need HTCondor's internals, such as its wire protocol and its logs, or are unsafe to run.
- Each runs under `roost exec`, with a plug-in by which the suite's `Condor` class starts and stops a Roost
  pool. For tests that read HTCondor's `job_queue.log`, the plug-in writes one from Roost's events and ads.
- A file passes if one of its tests passes and none fails. Skipped tests do not count.
  It has 200 seconds, since one file waits for two minutes."""

# The rest of HTCondor's manual pages, and what to do without each.
OTHER_TOOLS = {
    "condor_master condor_on condor_off condor_set_shutdown": "`roost up`, `roost down` and `roost node`.",
    "condor_configure condor_install get_htcondor condor_upgrade_check": "`pip install`, then `roost up`.",
    "condor_qsub": "`roost submit`.",
    "condor_vacate": "`condor_vacate_job`, or `condor_drain` for a whole node.",
    "condor_findhost condor_top condor_updates_stats": "`condor_status` and `condor_q -run`.",
    "condor_ping": "`roost doctor`.",
    "condor_fetchlog condor_gather_info": "`roost node log`, and the files in the pool's `log` folder.",
    "condor_userlog condor_pool_job_report": "`roost report`.",
    "condor_check_userlogs condor_adstash": "`condor_history -json`.",
    "condor_qusers": "`condor_userprio`, and the settings `ALLOW_WRITE` and `DENY_WRITE`.",
    "condor_now": "`condor_prio`, then `condor_vacate_job`.",
    "condor_update_machine_ad condor_gpu_discovery": "`STARTD_ATTRS` or `STARTD_CRON`.",
    "condor_ssh_start condor_evicted_files": "`condor_ssh_to_job`, or `condor_tail`.",
    "condor_urlfetch": "`include command : curl URL`.",
    "condor_store_cred condor_ssl_fingerprint condor_test_token condor_token_create condor_token_fetch "
    "condor_token_list condor_token_request condor_token_request_approve condor_token_request_auto_approve "
    "condor_token_request_list": "Access is by broker login.",
    "condor_job_router_info condor_router_history condor_router_q condor_router_rm": (
        "Jobs stay in one pool. A routing queue moves them between its queues."
    ),
    "condor_remote_cluster condor_annex": "`roost grow`.",
    "condor_power condor_preen condor_procd condor_rmdir condor_sos condor_stats gidd_alloc procd_ctl": (
        "Not needed: they serve HTCondor's own daemons."
    ),
}

DIFFERENCES = {
    "Submitting": (
        "A submission is one cluster, even if `executable` changes between `queue` statements.",
        "Each job gets what its own commands say. In HTCondor a job whose command is empty, or that a "
        "later `queue` statement changes, can keep the first job's arguments, environment, universe or "
        "sizes.",
        "A row of a `queue from` table that is blank, or holds only commas, makes no job. In HTCondor it "
        "makes one with empty values.",
        "The row `a , b` is two values, where HTCondor finds an empty one between them. A value that a row "
        "lacks is empty, not that of the row before.",
        "A queue variable ends with its statement. In HTCondor it is `<Queue_item>` in later ones.",
        "A `queue from` command that fails, and an executable that is a folder, are refused.",
        "A missing input, or an output or log that cannot be written, is warned of. No check creates a file.",
        "A factory (`max_materialize` or `max_idle`) may have several queue statements and be spooled, and "
        "each of its jobs gets its own `$RANDOM_INTEGER()`.",
        "`retry_request_memory` and its relatives become one list of sizes, `RetryRequestMemory`.",
        "A job with `deferral_time` or `cron_*` waits in the queue and holds no slot, so its "
        "`Requirements` has no clause about the time. One that has missed its window is held with code 20, "
        "where HTCondor leaves a vanilla job idle for good.",
        "`batch_queue` names one of the pool's own queues. `start_after` and `depends_on` are new.",
        "Every refused submission uses up a cluster id. In HTCondor one with a syntax error does not.",
        "`SUBMIT.name = value` does not define `name`, and is warned of.",
        "A value that ends in a backslash and a blank line loses the space before the backslash.",
        "Root may submit, and `-dry-run` needs no pool.",
    ),
    "Job policy": (
        "`PERIODIC_EXPR_INTERVAL` is 1 second, not 60. At 0, time limits still apply.",
        "Policy sees `CumulativeSuspensionTime` grow during a suspension, so a limit on running time does "
        "not fire in one.",
        "A rule or transform that does not parse stops `roost up`, where HTCondor logs it and goes on "
        "without it.",
        "A transform's line that fails only with one job's values is skipped, and the submitter is warned.",
        "`DELETE` and `RENAME` also hide an attribute that the job shares with its cluster.",
        "Macros in a job's own text are not expanded by `$(MY.X)`. `$EVAL()` does not see the job: use "
        "`EVALMACRO`.",
        "A cron value that is out of range holds the job, and is not taken for `*`.",
        "An unset `ALLOW_READ` or `ALLOW_WRITE` admits every login, since an administrator issued each one.",
        "A bare name in a DENY list denies a user of that name as well as a host. Netgroups are refused.",
        "A job whose runs keep failing at once pauses between them and prefers another node. A node on "
        "which many jobs of a cluster fail is avoided for a while.",
    ),
    "Transfer": (
        "`output` and `error` also come back from a job that is held, removed, evicted or out of time, and "
        "from one that fails under `ON_SUCCESS`.",
        "A file that would pass a size limit is left out whole, not cut short.",
        "An output folder never replaces a file of its name: the job is held.",
        "A link to a folder is transferred, and does not hold the job.",
        "With `IF_NEEDED`, a job that has a URL runs in a sandbox on every node. A URL is never skipped.",
        "`$$(CondorScratchDir)` is filled in for `arguments` too.",
        "A FIFO is refused, or ignored among automatic outputs, and never waited on.",
        "An automatic output replaces a link of its name in `initialdir`, and is not written through it.",
        "`condor_transfer_data` adds to the event log, and does not overwrite it. A queue super user "
        "cannot run it for others.",
        "For a scheme that the node moves itself, a failed URL's subcode is the errno or HTTP status.",
        "A job whose plug-in is missing, cannot start or reports nothing is tried twice more and then held. "
        "HTCondor retries it without end.",
    ),
    "Machines": (
        "A slot's `Requirements` is `START`, with no `WithinResourceLimits`: the matcher checks resources "
        "itself.",
        "Swap is not divided, and there are no benchmarks (`Mips`, `KFlops`).",
        "Only a shared pool enforces limits by default. It also limits processes, holds a job that"
        " outgrows its `request_disk`, and requeues one that the machine's OOM killer ends within"
        " its request.",
        "Slots have none of HTCondor's statistics and forecasts, such as `JobStarts`, `TotalTime*`, "
        "`TotalClaimRunTime`, `RetirementTimeRemaining`, `TimeToLive` and `ExpectedMachine*`.",
        "A job that fills the disk is held.",
        "A partitionable slot's `Child*` lists are there for queries, but not for matching or policy. "
        "`TotalSlots` leaves out dynamic slots.",
        "A GPU named `CUDA0` is `0` in `CUDA_VISIBLE_DEVICES`, where HTCondor 23.9 leaves it as it is.",
        "Jobs have no `.update.ad`. `PreCmd` and `PostCmd` run within the job's limits and "
        "`USER_JOB_WRAPPER`, and count towards its run time.",
        "Jobs lack `FirstJobMatchDate`, `ScratchDirFileCount` and the counts of block I/O and of "
        "attempts to reconnect.",
    ),
    "Scheduling": (
        "A free slot is always taken before a claimed one, whatever `NEGOTIATOR_PRE_JOB_RANK` says.",
        "A job preempts one static or dynamic slot that it fits, never several together.",
        "A job that preempts another is matched at once, and the slot shows `Retiring` for what is left of "
        "the retirement time. HTCondor matches it only afterwards.",
        "A partitionable slot gets many matches in one cycle, so a better ranked one is filled before a "
        "worse one is used.",
        "A busy partitionable slot is kept for a large job whose turn it is, with no `condor_defrag`.",
        "Claims end as soon as fair share asks for it, and not only after `CLAIM_WORKLIFE`.",
        "Factors, floors and ceilings are set on submitters. A group's default factor is "
        "`GROUP_PRIO_FACTOR_<group>`.",
        "A subgroup whose parent is missing from `GROUP_NAMES` is an error.",
        "`NEGOTIATOR_INTERVAL` and the other timers have no effect.",
    ),
    "Job ads and event logs": (
        "Sizes such as `ImageSize` and `DiskUsage` are not rounded up. Their `_RAW` twins appear once they "
        "are measured.",
        "What describes HTCondor's own machinery is absent, such as `AutoClusterId`, `ToE` and daemons' "
        "statistics.",
        "An address such as `MyAddress`, or the host of an event, is only a name, and reaches nothing.",
        "A job whose program cannot be started has no 001 event. Transfer events (040) are written in "
        "pairs, once the transfer is over.",
        "A job has one last event: removing a completed job that `leave_in_queue` keeps adds no 009.",
        "The reason in a 004 event follows `Reason:`, as in later releases of HTCondor.",
    ),
    "Commands": (
        "`-pool` and `-addr` are refused: `CONDOR_CONFIG` selects a pool. A flag for something that Roost "
        "lacks, such as `condor_q -autocluster` or `condor_history -startd`, is refused by name, with what "
        "to use.",
        "An expression after `-af` that does not parse is an error. HTCondor prints nothing and succeeds.",
        "The columns of `-af:h` and `condor_q -nobatch` always fit their contents.",
        "`condor_q` counts jobs of the scheduler universe in its totals, and `-io` shows every job, not "
        "only those that are transferring.",
        "`condor_rm 12.0 -constraint EXPR` obeys the constraint, where HTCondor removes 12.0 regardless. "
        "An empty constraint is refused.",
        "`condor_status -compact` has one row for each machine, also where slots are static. `-master` is "
        "made from each machine's other ads, and `-startd` shows slots.",
        "`condor_qedit` may not change `JobStatus`: use `condor_hold`, `condor_release` and `condor_rm`.",
        "`condor_q -factory` shows the submit file as `DIGEST`, since the schedd keeps no such file.",
        "`condor_wait` also waits for jobs that `max_materialize` or `max_idle` has yet to make.",
        "Of the `-*-on-completion` flags, `condor_drain` has only `-resume-on-completion`. "
        "`-quick` and `-fast` hurry a drain that has begun.",
        "`condor_restart` does the same with `-fast` and `-graceful`. `condor_reschedule` has nothing to do.",
    ),
    "Configuration": (
        "Circular macros are refused, where HTCondor hangs. `A B = 1` is refused, where HTCondor sets `A`.",
        "Macros may stand in a function's arguments, as in `$INT($(N) + 1)`.",
        "`A += more` appends, as in later releases. A relative `include` is looked for first beside the file "
        "that names it.",
        "`FULL_HOSTNAME` and the `DETECTED_` macros can be set. The host's name is never looked up in DNS.",
        "`/etc/condor` and `~/.condor/user_config` are not read: they belong to HTCondor.",
        "Templates have the same effect, but not the same text. One that Roost lacks gives a warning.",
        "`condor_config_val` reads files, also with `-schedd` or `-startd`. It does not ask a daemon, and "
        "has no `-set`.",
        "`if version` compares with 25.14.0.",
        "Some settings are [lacking](configuration.md#htcondors-settings-that-roost-lacks), and are warned "
        "of.",
    ),
    "ClassAds": (
        "A circular reference and `random(0)` are `error`, where HTCondor's `classad_eval` fails. So is "
        "`relTime(60) / 0`.",
        "An integer literal beyond 64 bits is a syntax error, not 0. Times and offsets are not cut to 32 "
        "bits.",
        '`pow(-2, 3)` is -8, not -7, and `stringListMax("-3")` is -3, not 0.',
        '`relTime("1:00")` is a length of time, not the real 60.0. `absTime` and `relTime` also parse a '
        "computed string.",
        "`replaceAll` with a pattern that matches nothing at the end replaces there too. HTCondor gives "
        "`error`.",
        "Under `member`, `sum` and the like, names in a list of the other ad are looked up in that ad, not "
        "the caller's. The list of `countMatches` is looked up as written, even if the first argument is "
        "a name that MY lacks.",
        "`debug(e)` is `e`, and logs nothing: see `classad_eval -debug` and `roost why`. `classad_eval "
        "-help` exits with 0, not 255.",
    ),
    "Pools, DAGs and Python": (
        "`roost up` starts a [pool](pools.md), and its [queues](queues.md) and clock have no counterpart "
        "in HTCondor.",
        "[DAGs](dags.md#differences-from-htcondor) and [the Python bindings](python.md#htcondors-bindings) "
        "have lists of their own.",
    ),
}


def page() -> str:
    sections = [
        "# Compatibility with HTCondor",
        "<!-- Generated by `python -m roost.tools.compatibility > docs/reference/compatibility.md`. -->",
        "Roost follows HTCondor 25, reads what 23.9 wrote, and gives its version as 25.14.0. "
        "[Configuration](configuration.md) covers settings, and each tool's `-help` its flags.",
        "## HTCondor's own tests",
        _SCORE,
        "## Deliberate differences",
        *(
            f"### {topic}\n\n" + "\n".join(f"- {item}" for item in items)
            for topic, items in DIFFERENCES.items()
        ),
        "## Universes",
        f"{_names(UNIVERSES)} work. The others are refused.",
        _table("Universe", "Instead", ((_names([name]), advice) for name, advice in OTHER_UNIVERSES.items())),
        "## Submit commands",
    ]
    for support in (WORKS, NO_EFFECT, WARNS, REFUSED):
        sections += [f"### {support.capitalize()}", _commands(support)]
    sections += [
        "## Job attributes with no effect",
        "These draw a warning when `+Name`, `SUBMIT_ATTRS`, `condor_qedit` or the Python API sets them, as do"
        " the attributes of the commands above that warn or are refused. False, 0 and undefined draw none.",
        _table(
            "Attributes", "Why", ((_names(names.split()), note) for note, names in WITHOUT_COMMAND.items())
        ),
        "## Tools",
        f"These work: {_names(PROVIDED_TOOLS.split())}.",
        _table(
            "Not provided", "Instead", ((_names(names.split()), way) for names, way in OTHER_TOOLS.items())
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _commands(support: str) -> str:
    commands = [command for command in COMMANDS if command.support == support]
    if support == WORKS:
        rows = (
            (
                _names([command.name, *command.aliases]),
                f"{_names([command.attribute])} {command.note}".strip(),
            )
            for command in sorted(commands)
        )
        return _table("Command", "Job attribute and notes", rows)
    groups = groupby(commands, key=lambda command: command.note)
    return _table(
        "Commands", "Why", ((_names(command.name for command in group), note) for note, group in groups)
    )


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names if name)


def _table(first: str, second: str, rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"| {left} | {right} |" for left, right in [(first, second), ("---", "---"), *rows])


if __name__ == "__main__":
    print(page(), end="")
