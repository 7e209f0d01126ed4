"""DAGMan: how DAGs run."""

from .kinds import boolean, integer, text, words

DAGMAN_MAX_JOBS_IDLE = integer(
    "DAGMAN_MAX_JOBS_IDLE",
    1000,
    "A DAG submits no more nodes while this many of its jobs are idle or held. 0: no limit.",
    minimum=0,
)
DAGMAN_MAX_JOBS_SUBMITTED = integer(
    "DAGMAN_MAX_JOBS_SUBMITTED", 0, "The most nodes of a DAG with jobs in the queue. 0: no limit.", minimum=0
)
DAGMAN_MAX_PRE_SCRIPTS = integer(
    "DAGMAN_MAX_PRE_SCRIPTS", 20, "The most PRE scripts that a DAG runs at once. 0: no limit.", minimum=0
)
DAGMAN_MAX_POST_SCRIPTS = integer("DAGMAN_MAX_POST_SCRIPTS", 20, "Likewise for POST scripts.", minimum=0)
DAGMAN_MAX_HOLD_SCRIPTS = integer("DAGMAN_MAX_HOLD_SCRIPTS", 20, "Likewise for HOLD scripts.", minimum=0)
DAGMAN_MAX_SUBMITS_PER_INTERVAL = integer(
    "DAGMAN_MAX_SUBMITS_PER_INTERVAL",
    100,
    "If below 100, the most nodes that a DAG submits in each DAGMAN_USER_LOG_SCAN_INTERVAL.",
    minimum=0,
)
DAGMAN_USER_LOG_SCAN_INTERVAL = integer(
    "DAGMAN_USER_LOG_SCAN_INTERVAL", 5, "That interval, in seconds. Events reach DAGMan at once.", minimum=1
)
DAGMAN_SUBMIT_DELAY = integer(
    "DAGMAN_SUBMIT_DELAY", 0, "The seconds between two nodes' submissions.", minimum=0
)
DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING = boolean(
    "DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING", False, "Whether a DAG's throttles may be above the pool's."
)
DAGMAN_MAX_JOB_HOLDS = integer(
    "DAGMAN_MAX_JOB_HOLDS", 100, "A node's jobs are removed once held this often. 0: never.", minimum=0
)
DAGMAN_MAX_SUBMIT_ATTEMPTS = integer(
    "DAGMAN_MAX_SUBMIT_ATTEMPTS",
    6,
    "How often a node that the schedd refuses is offered, after waits that double from one second.",
    minimum=1,
    maximum=16,
)
DAGMAN_NODE_JOB_FAILURE_TOLERANCE = integer(
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE", 0, "How many jobs may fail in a node that succeeds.", minimum=0
)
DAGMAN_REMOVE_JOB_LIST_ON_FAILURE = boolean(
    "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE",
    True,
    "Whether a node's other jobs are removed once more have failed.",
)
DAGMAN_PUT_FAILED_JOBS_ON_HOLD = boolean(
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD",
    False,
    "Whether a node whose jobs fail with no retry left is submitted again, held. Remove them to fail it.",
)
DAGMAN_GENERATE_SUBDAG_SUBMITS = boolean(
    "DAGMAN_GENERATE_SUBDAG_SUBMITS",
    True,
    "Whether a sub-DAG's `.condor.sub` file is written, or must exist.",
)
DAGMAN_PROHIBIT_MULTI_JOBS = boolean(
    "DAGMAN_PROHIBIT_MULTI_JOBS", False, "Whether a node of more than one job fails."
)
DAGMAN_ALWAYS_RUN_POST = boolean(
    "DAGMAN_ALWAYS_RUN_POST", False, "Whether a POST script runs even after its node's PRE script has failed."
)
DAGMAN_SUBMIT_DEPTH_FIRST = boolean(
    "DAGMAN_SUBMIT_DEPTH_FIRST", False, "Whether the node that became ready last is submitted first."
)
DAGMAN_RETRY_NODE_FIRST = boolean(
    "DAGMAN_RETRY_NODE_FIRST", False, "Whether a node's retry goes ahead of other ready nodes."
)
DAGMAN_DEFAULT_PRIORITY = integer(
    "DAGMAN_DEFAULT_PRIORITY", 0, "What is added to each node's priority, unless -priority is given."
)
DAGMAN_DEFAULT_APPEND_VARS = boolean(
    "DAGMAN_DEFAULT_APPEND_VARS", False, "Whether plain VARS win over the submit description, as with APPEND."
)
DAGMAN_SUPPRESS_JOB_LOGS = boolean(
    "DAGMAN_SUPPRESS_JOB_LOGS", False, "Whether the `log` commands of nodes are ignored."
)
DAGMAN_USE_DIRECT_SUBMIT = boolean(
    "DAGMAN_USE_DIRECT_SUBMIT",
    True,
    "If false, nodes' jobs have the JobSubmitMethod of `condor_submit`, whose code DAGMan runs either way.",
)
DAGMAN_NODE_RECORD_INFO = words(
    "DAGMAN_NODE_RECORD_INFO", "", "With `Retry` in this list, nodes' jobs have DAGManNodeRetry."
)
DAGMAN_INHERIT_ATTRS = words(
    "DAGMAN_INHERIT_ATTRS", "", "Attributes that nodes' jobs take from their DAG's own job."
)
DAGMAN_INHERIT_ATTRS_PREFIX = text(
    "DAGMAN_INHERIT_ATTRS_PREFIX", "", "What their names begin with in the nodes' jobs."
)
DAGMAN_RECORD_MACHINE_ATTRS = words(
    "DAGMAN_RECORD_MACHINE_ATTRS", "", "Slot attributes to record in nodes' job ads and user logs."
)
DAGMAN_SUPPRESS_NOTIFICATION = boolean(
    "DAGMAN_SUPPRESS_NOTIFICATION", False, "Whether nodes are submitted with `notification = never`."
)
DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS = boolean(
    "DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS", False, "Whether a node's name may have a `+`."
)
DAGMAN_DEFAULT_NODE_LOG = text(
    "DAGMAN_DEFAULT_NODE_LOG",
    "@(DAG_DIR)/@(DAG_FILE).nodes.log",
    "The nodes log, one to a DAG. It may also have `@(CLUSTER)`, `@(OWNER)` and `@(NODE_NAME)`.",
)
DAGMAN_METRICS_FILE_VERSION = integer(
    "DAGMAN_METRICS_FILE_VERSION",
    2,
    "With 1, `jobs_succeeded` and `jobs_failed` in the metrics file count nodes.",
    minimum=1,
    maximum=2,
)
DAGMAN_REPORT_GRAPH_METRICS = boolean(
    "DAGMAN_REPORT_GRAPH_METRICS", False, "Whether the metrics file has the graph's height, width and size."
)
DAGMAN_AUTO_RESCUE = boolean("DAGMAN_AUTO_RESCUE", True, "Whether a DAG resumes from its latest rescue file.")
DAGMAN_MAX_RESCUE_NUM = integer(
    "DAGMAN_MAX_RESCUE_NUM",
    100,
    "The number of the last rescue file, which is then overwritten. 0: none is written.",
    minimum=0,
    maximum=999,
)
DAGMAN_RESET_RETRIES_UPON_RESCUE = boolean(
    "DAGMAN_RESET_RETRIES_UPON_RESCUE", True, "Whether a rescue file gives nodes back their used retries."
)
DAGMAN_CONFIG_FILE = text("DAGMAN_CONFIG_FILE", "", "More settings, for a DAG with no CONFIG or -config.")
DAGMAN_INSERT_SUB_FILE = text(
    "DAGMAN_INSERT_SUB_FILE", "", "Submit commands for each DAG's own job, unless -insert_sub_file is given."
)
DAGMAN_MANAGER_JOB_APPEND_GETENV = words(
    "DAGMAN_MANAGER_JOB_APPEND_GETENV", "", "More variables for a DAG's own job to inherit; `true` for all."
)
DAGMAN_ON_EXIT_REMOVE = text(
    "DAGMAN_ON_EXIT_REMOVE",
    "ExitBySignal =?= false || ExitSignal =?= 11",
    "When a DAG's own job leaves the queue. Otherwise it starts again, and resumes.",
)
