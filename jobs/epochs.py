"""The kinds of record in the epoch history, and the names of its files."""

import re

SPAWN, EPOCH = "SPAWN", "EPOCH"
TRANSFER_TYPES = ("INPUT", "OUTPUT", "CHECKPOINT")
"""In the order of their TransferClass, from 1."""
ALL_TYPES = (SPAWN, EPOCH, *TRANSFER_TYPES)
TYPE_ATTRIBUTE = "EpochAdType"

JOB_FILE = "job.runs.{}.{}.ads"
"""A job's file in JOB_EPOCH_HISTORY_DIR, by its cluster and proc."""
JOB_FILE_PATTERN = re.compile(r"job\.runs\.(\d+)\.(\d+)\.ads(\.old)?")
