"""A job's command line and environment, from its ad, as HTCondor gives them."""

import errno
import os
from collections.abc import Mapping

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.config.settings import Setting, startd
from roost.jobs import credentials
from roost.jobs.arguments import (
    arguments_of,
    environment_of,
    split_new_environment,
    split_old_environment,
    unwrap,
)
from roost.jobs.file_transfer import SCRATCH_PLACEHOLDER, input_urls, output_urls, without_secrets
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.common import Failure

from .process_trees import StartError
from .spawning import Launch

JOB_AD, MACHINE_AD = ".job.ad", ".machine.ad"
MAX_NICE = 19
_SCRATCH_VARIABLES = ("TMPDIR", "TEMP", "TMP", "APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR")


def environment_setting(config: Config, setting: Setting[str]) -> dict[str, str]:
    """Parse a setting that is written like a submit file's `environment`."""
    text = config[setting]
    try:
        return split_new_environment(unwrap(text)) if text.startswith('"') else split_old_environment(text)
    except ValueError as error:
        raise UserError(
            f"{config.where(setting.name)}: {setting.name} is not valid: {error}", expected='"A=1 B=2"'
        ) from None


class Launcher:
    """Builds a job's `Launch` from its ad and the machine's environment, wrapper and renice settings."""

    def __init__(self, config: Config) -> None:
        inherited = os.environ if config[startd.JOB_INHERITS_STARTER_ENVIRONMENT] else {}
        self._environment = {**inherited, **environment_setting(config, startd.STARTER_JOB_ENVIRONMENT)}
        self._renice = config[startd.JOB_RENICE_INCREMENT]
        wrapper = config[startd.USER_JOB_WRAPPER]
        self.wrapper = [wrapper] if wrapper else []

    def launch(
        self,
        job: ClassAd,
        now: float,
        executable: str,
        cwd: str,
        scratch: str,
        defaults: Mapping[str, str],
        imposed: Mapping[str, str],
        slot: ClassAd | None = None,
    ) -> Launch:
        """The job's `Launch`, on which the caller sets the streams. Raises StartError.

        The job's own variables override `defaults`, and `imposed` overrides them.
        """
        try:
            arguments = arguments_of(job, now)
        except ValueError as error:
            raise _unreadable(f"arguments: {error}") from None
        try:
            job_variables = environment_of(job, now)
        except ValueError:  # Its text quotes the environment, and everyone sees a hold reason.
            raise _unreadable("environment: each entry must be NAME=VALUE, and each quote closed") from None
        if cwd != scratch:
            _refuse_urls(job, now)
        arguments = [text.replace(SCRATCH_PLACEHOLDER, scratch) for text in arguments]
        job_variables = {
            name: text.replace(SCRATCH_PLACEHOLDER, scratch) for name, text in job_variables.items()
        }
        environment = {
            **defaults,
            **self._environment,
            **job_variables,
            **imposed,
            **credentials.variables(job, now, scratch if cwd == scratch else None),
            **dict.fromkeys(_SCRATCH_VARIABLES, scratch),
            "BATCH_SYSTEM": "HTCondor",
            "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}",
            "_CONDOR_JOB_IWD": cwd,
            "_CONDOR_SCRATCH_DIR": scratch,
        }
        renice = self._renice.evaluate(slot, job, now)
        increment = renice if isinstance(renice, int | float) and renice > 0 else 0  # NaN fails the test.
        nice = max(job.integer("QueueNice", now, 0), increment)
        return Launch(
            [*self.wrapper, executable, *arguments],
            environment,
            cwd,
            nice=int(min(nice, MAX_NICE)),
            core_bytes=job.integer("CoreSize", now, 0),
            stack_bytes=job.integer("StackSize", now, None),
        )


def _unreadable(what: str) -> StartError:
    reason = f"Cannot read the job's {what}"
    return StartError(Failure(reason, HoldCode.FAILED_TO_CREATE_PROCESS, errno.EINVAL))


def _refuse_urls(job: ClassAd, now: float) -> None:
    """Raise StartError if a job that runs without file transfer names URLs, which would be skipped."""
    for urls, code in (
        (input_urls(job, now), HoldCode.TRANSFER_INPUT_ERROR),
        (output_urls(job, now), HoldCode.TRANSFER_OUTPUT_ERROR),
    ):
        if urls:
            reason = (
                f"Cannot transfer {without_secrets(urls[0])}: only a job of the vanilla universe "
                "with should_transfer_files = YES or IF_NEEDED can use a URL"
            )
            raise StartError(Failure(reason, code, errno.EPROTONOSUPPORT))
