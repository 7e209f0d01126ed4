"""skip_if_dataflow: a job need not run if all its outputs are newer than all its inputs."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from roost.classads import ClassAd

from . import attributes as attr
from .file_transfer import inputs_of, output_destinations_of, outputs_of

SKIPPED = "DataflowJobSkipped"


class DataflowFiles(NamedTuple):
    """The absolute paths of a job's inputs and of its listed outputs, on the submit side."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def needs_check(job: ClassAd, now: float) -> bool:
    """A job is checked once, so the outputs of a failed run of its own never make it skip the next."""
    return job.boolean("SkipIfDataflow", now, False) and SKIPPED not in job


def dataflow_files(job: ClassAd, now: float) -> DataflowFiles:
    """Inputs that are URLs are left out, as in HTCondor."""
    inputs, destinations = inputs_of(job, now), output_destinations_of(job, now)
    sources = [job.string(attr.CMD, now, ""), *(source.path for source in inputs.files)]
    # A job writes an output with an absolute name in place.
    places = filter(
        None,
        (
            ("", each.path) if os.path.isabs(each.path) else destinations.place(each.name)
            for each in outputs_of(job, now).listed or ()
        ),
    )
    return DataflowFiles(
        tuple(os.path.join(inputs.iwd, path) for path in sources if "://" not in path),
        tuple(os.path.normpath(os.path.join(*place)) for place in places),
    )


def is_up_to_date(files: DataflowFiles) -> bool:
    """False if there are no outputs, or if any file is missing or cannot be looked at."""
    try:
        oldest_output = min(_modified(files.outputs), default=None)
        return oldest_output is not None and all(each < oldest_output for each in _modified(files.inputs))
    except (OSError, ValueError):
        return False


def _modified(paths: tuple[str, ...]) -> Iterator[int]:
    """A folder's own time does not change when a file in it is rewritten, so its contents count too."""
    for path in paths:
        yield os.stat(path).st_mtime_ns
        for folder, folders, names in os.walk(path):
            yield from (os.stat(os.path.join(folder, name)).st_mtime_ns for name in folders + names)
