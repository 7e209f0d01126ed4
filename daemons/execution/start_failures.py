"""The hold reason for a program that could not be started."""

import errno
import os

from roost.protocol.messages.common import Failure

from .spawning import Launch, StartStage


def read_start_failure(pipe: int, launch: Launch) -> Failure | None:
    """Why the program did not start, or None if it did. Call it once the pipe is readable."""
    message = os.read(pipe, 2 * 4096)
    if not message:
        return None
    stage, number, subject = os.fsdecode(message).split(" ", 2)
    return start_failure(launch, StartStage(int(stage)), int(number), subject)


def start_failure(launch: Launch, stage: StartStage, number: int, subject: str = "") -> Failure:
    """The hold reason for an errno. `subject` is the path that failed, or the script's interpreter."""
    cause = os.strerror(number)
    if stage is StartStage.FOLDER:
        reason = f"Cannot access initial working directory {subject}: {cause}"
    elif stage is not StartStage.EXECUTE:
        stream = "input" if stage is StartStage.INPUT else "output" if subject == launch.stdout else "error"
        reason = f"Failed to open '{subject}' as standard {stream}: {cause} (errno {number})"
    else:
        arguments = f" with arguments {' '.join(launch.argv[1:])[:1000]}" if launch.argv[1:] else ""
        reason = f"Failed to execute '{launch.argv[0]}'{arguments}: "
        if subject and number == errno.ENOENT:
            reason += f"invalid interpreter ({subject.strip()}) specified on first line of script "
        reason += f"(errno={number}: '{cause}')"
        if subject.endswith("\r"):
            reason += ". The script has Windows line endings: run dos2unix on it"
        elif number == errno.ENOEXEC:
            reason += ". A script needs a first line such as #!/bin/sh"
    return Failure(reason, int(stage), number)
