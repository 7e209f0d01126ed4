"""HTCondor's numbers for why a job is held, or why its run ended early."""

from enum import IntEnum

RESTORED_COPY_REASON = "Restored from a backup while the old pool was running, and may be running there"
RESTORED_COPY_MARK = "RestoredAsCopy"
"""No policy acts on a job with both this mark and that reason. The old pool applies it to the original."""


class HoldCode(IntEnum):
    UNSPECIFIED = 0
    USER_REQUEST = 1
    JOB_POLICY = 3
    JOB_POLICY_UNDEFINED = 5
    FAILED_TO_CREATE_PROCESS = 6
    UNABLE_TO_OPEN_OUTPUT = 7
    UNABLE_TO_OPEN_INPUT = 8
    TRANSFER_OUTPUT_ERROR = 12
    TRANSFER_INPUT_ERROR = 13
    IWD_ERROR = 14
    SUBMITTED_ON_HOLD = 15
    SPOOLING_INPUT = 16
    HOOK_PREPARE_JOB_FAILURE = 19
    MISSED_DEFERRED_EXECUTION_TIME = 20
    STARTD_HELD_JOB = 21
    UNABLE_TO_INIT_USER_LOG = 22
    INVALID_CRON_SETTINGS = 25
    SYSTEM_POLICY = 26
    MAX_TRANSFER_INPUT_SIZE_EXCEEDED = 32
    MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED = 33
    JOB_OUT_OF_RESOURCES = 34
    FAILED_TO_CHECKPOINT = 36
    PRE_SCRIPT_FAILED = 43
    POST_SCRIPT_FAILED = 44
    JOB_DURATION_EXCEEDED = 46
    JOB_EXECUTE_EXCEEDED = 47
    # Roost's own.
    DEPENDENCY_NEVER_MET = 200
    EXPRESSIONS_TOO_COSTLY = 201

    @classmethod
    def name_of(cls, code: int) -> str:
        """The code's name in NumHoldsByReason and NumVacatesByReason, such as UserRequest."""
        names = (known.name for known in (*cls, *VacateCode) if known == code)
        return next(names, "UNSPECIFIED").title().replace("_", "")


class PluginFault(IntEnum):
    """Subcodes of a failed transfer whose cause may lie with the node, so that another node may succeed."""

    NOT_FOUND = -1001
    EXEC_FAILED = -1003
    NO_RESULT = -1004


class VacateCode(IntEnum):
    """Why a run ended early. A run whose job is held has the hold code instead."""

    JOB_POLICY_VACATE = 1000
    JOB_NOT_STARTED = 1003
    USER_VACATE_JOB = 1004
    STARTER_ERROR = 1007
    RECONNECT_FAILED = 1008
    STARTD_PREEMPT_EXPRESSION = 1011
    STARTD_SHUTDOWN = 1013
    STARTD_DRAINING = 1014
    STARTD_PREEMPTING_CLAIM_RANK = 1018
    STARTD_PREEMPTING_CLAIM_USER_PRIO = 1019
    JOB_REMOVED = 1023
    SUCCESSFUL_CHECKPOINT = 1025
