"""PreCmd and PostCmd: a job's own programs, which run in its sandbox before and after it."""

import errno
from typing import NamedTuple

from roost.classads import ClassAd, is_true
from roost.config import Config
from roost.config.settings import starter
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ...execution.process_trees import StartError

_OWN_ATTRIBUTES = ("Args", "Arguments", "Env", "Environment")


class Script(NamedTuple):
    """One of the two programs. `prefix` begins the names of its attributes."""

    prefix: str
    hold_code: HoldCode

    def program(self, job: ClassAd, now: float) -> str:
        return job.string(f"{self.prefix}Cmd", now, "")

    def launch_ad(self, job: ClassAd, now: float) -> ClassAd:
        """The job's ad with the script's arguments and environment in place of its own."""
        ad = job.copy()
        ad.update({name: job.raw_string(self.prefix + name, now) for name in _OWN_ATTRIBUTES})
        return ad

    def results(self, status: ProcessExit) -> dict[str, str]:
        """The attributes that tell how it ended, as expressions."""
        return {
            f"{self.prefix}ExitBySignal": str(status.by_signal).lower(),
            f"{self.prefix}Exit{'Signal' if status.by_signal else 'Code'}": str(status.code),
        }

    def failure(self, job: ClassAd, status: ProcessExit, now: float) -> Failure | None:
        """A script can fail only if the job says which status is success."""
        name = f"Success{self.prefix}Exit"
        code, number = job.integer(f"{name}Code", now, None), job.integer(f"{name}Signal", now, None)
        by_signal = job.boolean(f"{name}BySignal", now, False)
        wanted = ((number if by_signal else code) or 0, by_signal)
        if (code is None and number is None) or (status.code, status.by_signal) == wanted:
            return None
        how = "died on signal" if status.by_signal else "exited with code"
        reason = f"{self.prefix} script failed. {self.program(job, now)} {how} {status.code}."
        return Failure(reason, self.hold_code, 0)


PRE, POST = Script("Pre", HoldCode.PRE_SCRIPT_FAILED), Script("Post", HoldCode.POST_SCRIPT_FAILED)


def without_command_line(job: ClassAd) -> ClassAd:
    """The job's ad with no arguments and no environment."""
    ad = job.copy()
    ad.update(dict.fromkeys(_OWN_ATTRIBUTES, ""))
    return ad


def check_scripts(config: Config, job: ClassAd, slot: ClassAd, now: float) -> None:
    """Raise StartError if the job has a script that the node does not allow."""
    setting = starter.STARTER_ALLOW_JOB_PRE_AND_POST_CMD
    for script in (PRE, POST):
        if script.program(job, now) and not is_true(config[setting].evaluate(slot, job, now)):
            reason = f"{script.prefix}Cmd is not allowed here ({setting.name}). Run it from the job's script."
            raise StartError(Failure(reason, script.hold_code, errno.EPERM))
