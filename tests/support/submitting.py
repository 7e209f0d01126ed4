"""Expanding submit descriptions with no pool."""

from datetime import UTC, datetime

from roost.classads import ClassAd
from roost.config import Config
from roost.jobs.submit import Context, Description, expand

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC).timestamp()
CLUSTER = 7
_POOL = "ARCH = X86_64\nFILESYSTEM_DOMAIN = lab\n"


class Desk:
    """A folder with an executable job.sh, from which descriptions are expanded."""

    def __init__(self, folder):
        self.folder = folder
        self.write("job.sh", "#!/bin/sh\n").chmod(0o755)

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def context(self, settings="", **options):
        options = {"owner": "ada", "environment": {}, "zone": UTC} | options
        return Context(Config.from_text(_POOL + settings), now=NOW, folder=str(self.folder), **options)

    def expand(self, text, context=None, **options):
        """`text` follows an executable line, and gets a plain queue statement unless it has its own."""
        if not any(line.lower().startswith("queue") for line in text.split("\n")) and "queue" not in options:
            text += "\nqueue"
        description = Description.parse(f"executable = job.sh\n{text}\n", "job.sub")
        return expand(description, context or self.context(), CLUSTER, **options)

    def ads(self, text, context=None, **options):
        submission = self.expand(text, context, **options)
        cluster = ClassAd.from_wire(submission.cluster)
        return [ClassAd.from_wire(job, cluster) for job in submission.jobs]

    def values(self, text, attribute, context=None, **options):
        """An attribute of each job: a plain value, an expression's text, or None if it has none."""
        return [value_of(ad, attribute) for ad in self.ads(text, context, **options)]


def value_of(ad, attribute):
    value = ad.get(attribute)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return None if str(value) == "undefined" else value.text(old=True)
