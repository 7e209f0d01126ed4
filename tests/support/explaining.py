"""Jobs and slots for explanations, with no pool."""

from datetime import UTC, datetime

from roost.classads import ClassAd, parse
from roost.config import Config
from roost.jobs.submit import Context, Description, expand
from roost.matching.clock import stamp_clock
from roost.protocol.messages.requests import Attempt

MONDAY_NOON = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()
_CONFIG = Config.from_text("ARCH = X86_64\nOPSYS = LINUX\nFILESYSTEM_DOMAIN = login.bio.example.org")


def job(*lines, **attributes):
    """The ad that these submit commands give, as ada's job 1.0."""
    description = Description.parse("\n".join(["executable = job.sh", *lines, "queue"]), "job.sub")
    made = expand(description, Context(_CONFIG, now=MONDAY_NOON, touch_files=False), 1)
    return ClassAd({"Owner": "ada", **attributes}, ClassAd.from_wire(made.cluster | made.jobs[0]))


def slot(machine, start="true", **attributes):
    ad = ClassAd(
        {"Name": f"slot1@{machine}", "Machine": machine, "SlotID": 1, "PartitionableSlot": True}
        | {"State": "Unclaimed", "Arch": "X86_64", "OpSys": "LINUX", "HasFileTransfer": True}
        | {"Cpus": 4, "Memory": 4096, "Disk": 10**6, "TimeZone": "UTC", "LoadAvg": 1.0}
        | {"Requirements": parse("START"), "Start": parse(start)}
        | attributes
    )
    stamp_clock(ad, MONDAY_NOON)
    return ad


def run(node="a", code=0, number=1, **fields):
    return Attempt(number, f"slot1@{node}", 0.0, 5.0, "exited", code, **fields)


def text_of(findings):
    return "\n".join(line for finding in findings for line in finding.lines())
