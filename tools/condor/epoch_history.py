"""condor_history's options for the epoch history, which has records of each run of a job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.client.pool import Pool
from roost.jobs.epochs import ALL_TYPES, EPOCH, JOB_FILE_PATTERN, TRANSFER_TYPES, types_named

from ..common import job_selection
from ..common.options import Flag, Options

if TYPE_CHECKING:
    from ..common.saved_ads import SavedAds

FLAGS = (
    Flag(
        "ep|ochs", help="Show each run of a job. With -directory, -epochs:d deletes the files that it reads"
    ),
    Flag(
        "tr|ansfer-history", help="Show each transfer. :I, :O and :C select inputs, outputs and checkpoints"
    ),
    Flag("ty|pe", "TYPES", f"With -epochs, show records of these types: {', '.join(ALL_TYPES)} or ALL"),
    Flag("dir|ectory", help="With -epochs, read the files in JOB_EPOCH_HISTORY_DIR"),
)


def chosen_types(options: Options) -> list[str]:
    """The types of record to show. None at all means the history of jobs that have left the queue."""
    types = []
    if transfers := options.last("transfer-history"):
        by_letter = {kind[0]: kind for kind in TRANSFER_TYPES}
        letters = transfers.suffix.upper() or by_letter
        if not set(letters) <= by_letter.keys():
            raise UserError(f"-transfer-history:{transfers.suffix} is not valid.", expected="I, O or C")
        types += [by_letter[letter] for letter in letters]
    types += types_named(",".join(options.values("type")))
    return types or ([EPOCH] if "epochs" in options else [])


@contextmanager
def job_files(options: Options) -> Iterator["SavedAds"]:
    """The records in JOB_EPOCH_HISTORY_DIR. For -epochs:d, the files are deleted once they are shown."""
    from roost.config.ad_dumps import read_dump
    from roost.config.settings import schedd

    from ..common.saved_ads import SavedAds

    deletes = (epochs := options.last("epochs")) is not None and "d" in epochs.suffix.lower()
    for name, flags in (("limit", "-limit or -match"), ("scanlimit", "-scanlimit")):
        if deletes and name in options:
            yield SavedAds([])  # HTCondor prints the heading, and then these words.
            raise SystemExit(f"Error: -epoch:d (delete) cannot be used with {flags}.")
    if deletes and options.last("constraint", "since", "completedsince"):
        raise UserError("-epochs:d deletes whole files, so it takes no constraint.", hint="Name jobs by id.")
    if not chosen_types(options):
        raise UserError("-directory is only for the epoch history.", hint="Add -epochs.")
    if not (folder := Pool().config[schedd.JOB_EPOCH_HISTORY_DIR]):
        raise UserError("JOB_EPOCH_HISTORY_DIR is not set.", hint="Leave out -directory to ask the schedd.")
    found = filter(None, map(JOB_FILE_PATTERN.fullmatch, os.listdir(folder)))
    names = sorted(found, key=lambda name: (int(name[1]), int(name[2]), not name[3]))
    files = {(path := os.path.join(folder, name[0])): read_dump(path, "long") for name in names}
    saved = SavedAds([ad for ads in files.values() for ad in ads])
    yield saved
    is_named = job_selection.selector(job_selection.selection_of(options.words, []))
    for path, ads in files.items() if deletes else ():
        if any(is_named(ad, saved.now) for ad in ads):
            os.remove(path)
