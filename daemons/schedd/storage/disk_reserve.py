"""RESERVED_SPOOL_MB: keeping free space on the schedd's disks, without which no job could finish."""

import shutil

from roost.config import Config
from roost.config.settings import schedd
from roost.protocol.messages.common import Refusal


def check_disk_reserve(config: Config, folder: str, size: int) -> Refusal | None:
    free = shutil.disk_usage(folder).free
    if free >= (config[schedd.RESERVED_SPOOL_MB] << 20) + size:
        return None
    return Refusal(
        f"The disk that holds the schedd's files, {folder}, has only {free >> 20} MB free.",
        "Free some space there and try again. Queued jobs are not affected.",
    )
