"""Containers"""

from .kinds import boolean, words

CONTAINER_SHARED_FS = words(
    "CONTAINER_SHARED_FS", "/cvmfs", "Folders that every node has. An image in one is not transferred."
)
SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD = boolean(
    "SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD",
    False,
    "Whether an `executable` with an absolute path is by default the image's own, and is not transferred.",
)
