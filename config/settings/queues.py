"""Named queues: their hours, limits, access lists and routes."""

from .kinds import boolean, expression, integer, optional, real, text, words

QUEUES = words("QUEUES", "", "The names of the queues. Empty: jobs are in no named queue.")
DEFAULT_QUEUE = text(
    "DEFAULT_QUEUE",
    "",
    "The queue of a job with no `batch_queue`. Empty: the first that takes jobs directly.",
)

DISPATCH_WINDOW = text(
    "QUEUE_<name>_DISPATCH_WINDOW",
    "",
    "When jobs may start, such as `Mon-Fri 18:00-08:00, Sat-Sun`. They finish freely. Empty: always.",
)
RUN_WINDOW = text(
    "QUEUE_<name>_RUN_WINDOW",
    "",
    "When jobs may start and run. Outside it they are suspended. Empty: always.",
)
CLOSED_DATES = text(
    "QUEUE_<name>_CLOSED_DATES",
    "",
    "Days on which the queue is closed, such as `2027-03-26, 2027-08-02..2027-08-13, *-12-25`.",
)
OPEN_DATES = text(
    "QUEUE_<name>_OPEN_DATES", "", "Days on which it is open all day, whatever its windows say."
)

MACHINES = optional(expression("QUEUE_<name>_MACHINES", "", "What must be true of a machine for its jobs."))
MAX_LOAD = optional(
    real("QUEUE_<name>_MAX_LOAD", "", "Jobs start only on a node whose load is below this.", minimum=0)
)
NICE = optional(
    integer("QUEUE_<name>_NICE", "", "The niceness of its jobs' processes.", minimum=0, maximum=19)
)
PRIORITY = optional(
    integer("QUEUE_<name>_PRIORITY", "", "Jobs of a queue with a higher number start first. Empty: 0.")
)
MAX_RUNNING = optional(
    integer("QUEUE_<name>_MAX_RUNNING", "", "The most of its jobs that run at once.", minimum=0)
)
MAX_RUNTIME = text(
    "QUEUE_<name>_MAX_RUNTIME", "", "A job that has run this long, in seconds or as `2h30m`, is held."
)

ALLOW_USERS = words("QUEUE_<name>_ALLOW_USERS", "", "The users and `@groups` who may use it. Empty: all.")
DENY_USERS = words("QUEUE_<name>_DENY_USERS", "", "The users and `@groups` who may not.")
ALLOW_HOSTS = words(
    "QUEUE_<name>_ALLOW_HOSTS", "", "The hosts from which it takes jobs, with `*`. Empty: all."
)
DENY_HOSTS = words("QUEUE_<name>_DENY_HOSTS", "", "The hosts from which it does not.")

ROUTE_TO = words(
    "QUEUE_<name>_ROUTE_TO", "", "Makes it a routing queue: a job goes to the first of these that admits it."
)
DIRECT = boolean(
    "QUEUE_<name>_DIRECT", True, "Whether a job may name this queue. If not, only routes reach it."
)
