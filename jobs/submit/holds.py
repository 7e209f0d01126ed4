"""The attributes of a job that enters the queue held."""

from .. import attributes as attr
from ..hold_codes import HoldCode
from ..status import Status
from .draft import Attributes

ON_REQUEST: Attributes = {
    attr.JOB_STATUS: int(Status.HELD),
    attr.HOLD_REASON_CODE: int(HoldCode.SUBMITTED_ON_HOLD),
    attr.HOLD_REASON: "submitted on hold at user's request",
}
_KEEP_FOR_TEN_DAYS = (
    b"JobStatus == 4 && "
    b"(CompletionDate =?= undefined || CompletionDate == 0 || ((time() - CompletionDate) < 864000))"
)
AWAITING_SPOOL: Attributes = {
    attr.JOB_STATUS: int(Status.HELD),
    attr.HOLD_REASON_CODE: int(HoldCode.SPOOLING_INPUT),
    attr.HOLD_REASON: "Spooling input data files",
    "LeaveJobInQueue": _KEEP_FOR_TEN_DAYS,
}
