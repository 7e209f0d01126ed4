"""What scripts read: event logs, files for accounting programs, and daemons' ads."""

from ..log_format import KEYWORDS, PLAIN, LogFormat
from .kinds import Setting, boolean, integer, path, words


def _log_format(name: str, start: LogFormat, doc: str) -> Setting[LogFormat]:
    return Setting(name, "", doc, f"list of {KEYWORDS}", start.with_options, may_be_empty=True)


DEFAULT_USERLOG_FORMAT_OPTIONS = _log_format(
    "DEFAULT_USERLOG_FORMAT_OPTIONS", PLAIN, "Changes to the format of each job's `log`, which has ISO_DATE."
)
EVENT_LOG = path("EVENT_LOG", "", "A file to which the schedd writes the events of every job.")
EVENT_LOG_FORMAT_OPTIONS = _log_format(
    "EVENT_LOG_FORMAT_OPTIONS", LogFormat(iso_date=False), "Changes to its format, which is LEGACY text."
)
EVENT_LOG_USE_XML = boolean("EVENT_LOG_USE_XML", False, "Whether it is XML, whatever those options say.")
EVENT_LOG_JOB_AD_INFORMATION_ATTRS = words(
    "EVENT_LOG_JOB_AD_INFORMATION_ATTRS", "", "Job attributes for an event 028 after each of its events."
)
EVENT_LOG_MAX_SIZE = integer(
    "EVENT_LOG_MAX_SIZE", -1, "The bytes at which it is rotated. 0: never. Negative: see MAX_EVENT_LOG."
)
MAX_EVENT_LOG = integer("MAX_EVENT_LOG", 1_000_000, "The older name of EVENT_LOG_MAX_SIZE.", minimum=0)
EVENT_LOG_MAX_ROTATIONS = integer(
    "EVENT_LOG_MAX_ROTATIONS",
    1,
    "How many rotated files are kept. One ends in `.old`, and more in `.1`, `.2` and so on. 0: no rotation.",
    minimum=0,
    maximum=10_000,
)
PER_JOB_HISTORY_DIR = path(
    "PER_JOB_HISTORY_DIR", "", "A folder that gets each job's last ad, as `history.CLUSTER.PROC`."
)
HISTORY = path("HISTORY", "", "A file that gets a copy of the history, in HTCondor's text format.")
MAX_HISTORY_LOG = integer("MAX_HISTORY_LOG", 20 << 20, "The size in bytes at which it is rotated.", minimum=1)
MAX_HISTORY_ROTATIONS = integer(
    "MAX_HISTORY_ROTATIONS", 2, "How many older files of it are kept.", minimum=1, maximum=10_000
)
DAEMON_ATTRS = {
    my_type: words(f"{daemon.upper()}_ATTRS", "", f"Settings that become attributes of the {daemon}'s ad.")
    for my_type, daemon in (("Scheduler", "schedd"), ("Collector", "collector"), ("Negotiator", "negotiator"))
}
