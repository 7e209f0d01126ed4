"""File transfer errors, and their translation into HTCondor's hold reasons."""

import errno
import os
from types import TracebackType
from typing import Literal, NamedTuple

from roost.base.text import printable
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.common import Failure, WireRecord

Kind = Literal["file", "iwd", "limit", "gone"]
"""The kind "gone" means that the peer no longer has the content, which is no fault of the job."""


# By whether the files are inputs, and whether a size limit was exceeded.
_HOLD_CODES = {
    (True, False): HoldCode.TRANSFER_INPUT_ERROR,
    (True, True): HoldCode.MAX_TRANSFER_INPUT_SIZE_EXCEEDED,
    (False, False): HoldCode.TRANSFER_OUTPUT_ERROR,
    (False, True): HoldCode.MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED,
}


class Problem(WireRecord):
    """What went wrong with a file, in a form that can pass between processes."""

    detail: str
    number: int = 0
    """An errno."""
    kind: Kind = "file"


class FileProblem(Exception):
    """The exception that carries a `Problem`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


class NeedsWorker(Exception):
    """Work that was tried inline or in a batch may be slow, and must be repeated in a worker of its own."""


class TransferError(Exception):
    """A run's files could not be moved. If the cause is `transient`, the job may simply run again."""

    def __init__(self, failure: Failure, transient: bool = False) -> None:
        super().__init__(failure.reason)
        self.failure = failure
        self.transient = transient


class TransferSide(NamedTuple):
    """One end of one direction of a transfer."""

    inputs: bool
    sending: bool

    def failure(self, problem: Problem, access_point: str, node: str) -> Failure:
        if problem.kind == "iwd":
            return Failure(problem.detail, HoldCode.IWD_ERROR, problem.number)
        ends = f"access point {access_point}", f"execution point {node}"
        here, there = ends if self.inputs == self.sending else reversed(ends)
        reason = (
            f"Transfer {'input' if self.inputs else 'output'} files failure at {here} while "
            f"{'sending files to' if self.sending else 'receiving files from'} {there}. "
            f"Details: {problem.detail}"
        )
        return Failure(reason, _HOLD_CODES[self.inputs, problem.kind == "limit"], problem.number)


SEND_INPUTS, RECEIVE_INPUTS = (
    TransferSide(inputs=True, sending=True),
    TransferSide(inputs=True, sending=False),
)
SEND_OUTPUTS, RECEIVE_OUTPUTS = (
    TransferSide(inputs=False, sending=True),
    TransferSide(inputs=False, sending=False),
)


class FileOperation:
    """A context in which a failed system call raises FileProblem: "reading from file X: (errno 2) ..."."""

    __slots__ = ("_action", "_path")

    def __init__(self, action: str, path: str) -> None:
        self._action = action
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        # Python raises ValueError for a path with a NUL in it.
        if isinstance(error, OSError | ValueError):
            raise FileProblem(self.problem(error)) from None

    def problem(self, error: OSError | ValueError) -> Problem:
        number = getattr(error, "errno", None) or errno.EINVAL
        cause = getattr(error, "strerror", None) or str(error)
        return Problem(printable(f"{self._action} {self._path}: (errno {number}) {cause}"), number)


def refusal(number: int, why: str = "") -> OSError:
    return OSError(number, os.strerror(number) + (why and f": {why}"))


def over_limit(name: str, limit_bytes: int) -> FileProblem:
    detail = f"{printable(name)} takes the job's files past their limit of {limit_bytes >> 20} MB"
    return FileProblem(Problem(detail, kind="limit"))
