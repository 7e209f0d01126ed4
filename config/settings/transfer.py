"""File transfer: URLs, plug-ins, proxies and the folders that it may use."""

from .kinds import boolean, integer, text, words

ENABLE_URL_TRANSFERS = boolean(
    "ENABLE_URL_TRANSFERS", True, "Whether the node transfers URLs, and runs plug-ins to do so."
)
STASH_PLUGIN = text(
    "STASH_PLUGIN",
    "/usr/libexec/condor/stash_plugin",
    "Pelican's plug-in for `osdf://`, `pelican://` and `stash://`, which is used if it is installed.",
)
FILETRANSFER_PLUGINS = words(
    "FILETRANSFER_PLUGINS",
    "$(STASH_PLUGIN)",
    "The node's transfer plug-ins. Of two for a scheme, the last wins.",
)
MAX_FILE_TRANSFER_PLUGIN_LIFETIME = integer(
    "MAX_FILE_TRANSFER_PLUGIN_LIFETIME",
    72000,
    "The seconds after which a plug-in is killed, and its job held.",
    minimum=1,
)
FILETRANSFER_URL_MAP = text(
    "FILETRANSFER_URL_MAP",
    "",
    "Local folders that stand in for URLs, as `osdf:///ospool = /data/ospool; s3://bucket = /data/bucket`.",
)
LIMIT_DIRECTORY_ACCESS = words(
    "LIMIT_DIRECTORY_ACCESS",
    "",
    "The only folders, besides a job's spool, where the schedd reads inputs and writes outputs. Empty: any.",
)
DELEGATE_JOB_GSI_CREDENTIALS = boolean(
    "DELEGATE_JOB_GSI_CREDENTIALS",
    True,
    "Whether a node gets a new proxy, signed by the job's `x509userproxy`, in place of a copy.",
)
SIGN_S3_URLS = boolean(
    "SIGN_S3_URLS", True, "Whether `s3://` and `gs://` use the job's key files. If not, they need a plug-in."
)
