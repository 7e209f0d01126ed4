"""The attributes of a DAGMan job through which a running DAG is halted, resumed and throttled.

A client edits them together with REQUEST. DAGMan reads its ad each second, and copies REQUEST to REQUEST_DONE
once it has applied what it read. So the schedd decides who may steer a DAG, and a request outlasts a restart.
"""

from enum import StrEnum

REQUEST, REQUEST_DONE = "DAG_Request", "DAG_RequestDone"
MODE, REASON = "DAG_RequestedMode", "DAG_HaltReason"
NODES_LOG = "DAG_NodesLog"

THROTTLE_ATTRIBUTES = {
    "max_jobs": "DAGMan_MaxJobs",
    "max_idle": "DAGMan_MaxIdle",
    "max_pre": "DAGMan_MaxPreScripts",
    "max_post": "DAGMan_MaxPostScripts",
    "max_hold": "DAGMan_MaxHoldScripts",
    "max_submits": "DAGMan_MaxSubmitsPerInterval",
}


class Mode(StrEnum):
    RUN = "run"
    HALT = "halt"
    """Jobs and POST scripts finish, nothing else starts, and then the DAG ends."""
    PAUSE = "pause"
    """Nothing starts, and the DAG stays."""
