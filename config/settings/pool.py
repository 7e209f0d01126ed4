"""The pool: its folders, names, daemons and broker."""

from .kinds import boolean, choice, integer, path, real, text, words

LOCAL_DIR = path(
    "LOCAL_DIR",
    "$(CONFIG_ROOT:$(DEFAULT_POOL_DIR))",
    "The folder in which the pool keeps everything: the DIR of `roost up`.",
)
LOG = path("LOG", "$(LOCAL_DIR)/log", "The folder of the daemons' logs.")
SPOOL = path("SPOOL", "$(LOCAL_DIR)/spool", "The folder of the queue, the history and other lasting state.")
EXECUTE = path("EXECUTE", "$(LOCAL_DIR)/execute", "The folder of the jobs' sandboxes.")
RUN = path("RUN", "$(LOCAL_DIR)/run", "The folder of the daemons' sockets.")

FULL_HOSTNAME = text(
    "FULL_HOSTNAME",
    "$(NETWORK_HOSTNAME:$(DETECTED_HOSTNAME))",
    "This machine's name in the pool. For a node with a file `nodes/HOST.conf`, it is HOST.",
)
NETWORK_HOSTNAME = text("NETWORK_HOSTNAME", "", "A name to use in place of the machine's own.")
DEFAULT_DOMAIN_NAME = text("DEFAULT_DOMAIN_NAME", "", "Added to the machine's own name if that has no dot.")
UID_DOMAIN = text("UID_DOMAIN", "$(FULL_HOSTNAME)", "Machines with the same value have the same accounts.")
FILESYSTEM_DOMAIN = text(
    "FILESYSTEM_DOMAIN", "$(FULL_HOSTNAME)", "Machines with the same value see the same files."
)
SCHEDD_NAME = text("SCHEDD_NAME", "$(FULL_HOSTNAME)", "The schedd's name in the pool.")
TIMEZONE = text(
    "TIMEZONE",
    "",
    "The zone of `ClockMin`, `ClockDay` and time windows, such as `Europe/Paris`. Empty: the machine's own.",
)

DAEMON_LIST = words(
    "DAEMON_LIST",
    "MASTER",
    "The daemons that this machine's master runs. `roost up` starts it off as all of them.",
)
POOL_CONFIG_DIR = path("POOL_CONFIG_DIR", "", "The FOLDER of `roost up --config`, which sets it.")
SITE_CONFIG_DIR = path("SITE_CONFIG_DIR", "", "The folder of `roost up --like`, which sets it.")
SITE_DATA_DIR = path(
    "SITE_DATA_DIR", "", "Where `roost up --like` was run. Its folders stand in for the site's storage."
)
NODE_CONFIG_DIR = path(
    "NODE_CONFIG_DIR",
    "$(CONFIG_ROOT)/nodes",
    "The folder in which each file `HOST.conf` is one node of this master.",
)
HEARTBEAT_INTERVAL = real(
    "HEARTBEAT_INTERVAL",
    3,
    "Real seconds between a daemon's signs of life. In a large pool, those of nodes are further apart.",
    minimum=0.01,
)
MASTER_BACKOFF_CEILING = real(
    "MASTER_BACKOFF_CEILING",
    60,
    "The most seconds that the master waits before it restarts a daemon that keeps dying.",
    minimum=0,
)
SHUTDOWN_FAST_TIMEOUT = real(
    "SHUTDOWN_FAST_TIMEOUT", 20, "Seconds that a daemon has to stop before the master kills it.", minimum=0
)
LOG_LEVEL = choice(
    "LOG_LEVEL",
    "info",
    "The least important lines that a daemon logs. Set it for one daemon as `SCHEDD.LOG_LEVEL`.",
    ("debug", "info", "warning", "error"),
)
LOG_TO_STDERR = boolean(
    "LOG_TO_STDERR", False, "Whether logs also go to standard error, for Docker or systemd to collect."
)
MAX_DEFAULT_LOG = integer(
    "MAX_DEFAULT_LOG",
    10 * 2**20,
    "The bytes at which a daemon's log is renamed to `.old` and started afresh. 0: never.",
    minimum=0,
)

BROKER_URL = text(
    "BROKER_URL",
    "",
    "An external broker, as `mqtt://host:port` or `mqtts://host:port`, or a list of a cluster's servers. "
    "Empty: the embedded one, on loopback.",
)
BROKER_CA_FILE = path(
    "BROKER_CA_FILE",
    "",
    "The authority that signed the broker's certificate. Empty: the system's authorities.",
)
LOGINS_DIR = path(
    "LOGINS_DIR",
    "$(LOCAL_DIR)/logins",
    "The folder of broker secrets, in a file for each login. A personal pool has one for all, named `pool`.",
)
SHARED_POOL = boolean(
    "SHARED_POOL",
    False,
    "Whether the pool serves several users, each daemon and user with a login of its own.",
)
UID_REGISTRY = path(
    "UID_REGISTRY",
    "/var/lib/roost/uids",
    "In a shared pool, the record of uids for users with no account. All pools on a machine must share it.",
)

FILE_STORE = path(
    "FILE_STORE", "$(LOCAL_DIR)/files", "The folder of large files in transit, by content hash."
)
SHARED_FILE_STORE = boolean(
    "SHARED_FILE_STORE",
    True,
    "Whether daemons on one machine share the file store, so that large files need not cross the broker.",
)
MAX_FILE_STORE_MB = integer(
    "MAX_FILE_STORE_MB", 10240, "The size past which files that no job needs leave the store.", minimum=0
)

LOCAL_CONFIG_DIR = words(
    "LOCAL_CONFIG_DIR", "", "Folders whose files are read after the main file, in order."
)
LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = text(
    "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP",
    r"^((\..*)|(.*\.(pl|py|sh))|(.*~)|(#.*)|(.*\.(rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved)))$",
    "Matches the names of the files in those folders that are not read.",
)
LOCAL_CONFIG_FILE = text(
    "LOCAL_CONFIG_FILE", "", "Files that are read after those folders, or one command followed by a bar."
)
REQUIRE_LOCAL_CONFIG_FILE = boolean(
    "REQUIRE_LOCAL_CONFIG_FILE", True, "Whether it is an error if one of those files does not exist."
)

CLASSAD_USER_MAPFILE = path("CLASSAD_USER_MAPFILE_<name>", "", 'The file that `userMap("name", ...)` reads.')
CLASSAD_USER_MAPDATA = text("CLASSAD_USER_MAPDATA_<name>", "", "The lines of such a map, in place of a file.")
CLASSAD_ENABLE_USER_HOME = boolean(
    "CLASSAD_ENABLE_USER_HOME", True, "Whether `userHome()` may look up accounts."
)
CONDOR_Q_DASH_BATCH_IS_DEFAULT = boolean(
    "CONDOR_Q_DASH_BATCH_IS_DEFAULT", True, "Whether `condor_q` has a row for each batch, and not each job."
)
CONDOR_Q_ONLY_MY_JOBS = boolean(
    "CONDOR_Q_ONLY_MY_JOBS", True, "Whether `condor_q` in a shared pool shows only the caller's jobs."
)
