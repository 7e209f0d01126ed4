"""File transfer: URLs and plug-ins."""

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
SIGN_S3_URLS = boolean(
    "SIGN_S3_URLS", True, "Whether `s3://` and `gs://` use the job's key files. If not, they need a plug-in."
)
