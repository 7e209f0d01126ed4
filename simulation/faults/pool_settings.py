"""The configuration of the pool under test. Its rules are also here in Python, for the invariants."""

from functools import cache
from random import Random
from typing import NamedTuple

from roost.config import Config

from ..pool import PoolConfigs

MONDAY_NOON = 1_803_902_400
"""2027-03-01 12:00 UTC."""
EPOCHS = (MONDAY_NOON + 45, MONDAY_NOON + 105, MONDAY_NOON + 105, MONDAY_NOON + 125)
"""Start times, chosen so that the queues' windows close, open or stay open during the faults."""
HEARTBEAT_S = 2.0
LICENCES = 2
NARROW_QUEUE_JOBS = 2
ADMINISTRATOR = "admin"

_POOL = f"""
FULL_HOSTNAME = head
UID_DOMAIN = lab
FILESYSTEM_DOMAIN = lab
TIMEZONE = UTC
HEARTBEAT_INTERVAL = {HEARTBEAT_S}
QUEUE_SUPER_USERS = {ADMINISTRATOR}
LICENCE_LIMIT = {LICENCES}
MATCH_TIMEOUT = 20
BAD_NODE_SECONDS = 10
SMTP_SERVER = simulated
MachineMaxVacateTime = 3
QUEUES = usual shifts thawed narrow
QUEUE_shifts_DISPATCH_WINDOW = 00:00-12:01, 12:02-24:00
QUEUE_thawed_RUN_WINDOW = 00:00-12:01, 12:02-24:00
QUEUE_narrow_MAX_RUNNING = {NARROW_QUEUE_JOBS}
"""

POLICIES = {
    "priority preemption": "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio\n",
    "retirement": "MaxJobRetirementTime = 4\n",
    "short claims": "CLAIM_WORKLIFE = 2\n",
    "few running": "MAX_JOBS_RUNNING = 4\n",
    "system policy": "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 21 && time() > EnteredCurrentStatus + 2\n",
}
"""Optional settings, of which each run takes a random subset."""


class Machine(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: int
    settings: str


MACHINES = {
    "alder": Machine(4, 4096, 2, "MACHINE_RESOURCE_GPUs = g0, g1"),
    "birch": Machine(2, 2048, 0, "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 1/2\nRANK = TARGET.Urgent =?= true"),
    "cedar": Machine(
        2,
        2048,
        0,
        """
        START = ClockMin % 2 == 0 && TARGET.Owner != "bob"
        WANT_SUSPEND = TARGET.ProcId % 2 == 0
        SUSPEND = ClockMin % 2 == 1
        CONTINUE = ClockMin % 2 == 0
        PREEMPT = ClockMin % 2 == 1
        WANT_HOLD = TARGET.ProcId == 3
        """,
    ),
}


def may_start(host: str, owner: str, now: float) -> bool:
    """Whether the START expression of `host` accepts a job of `owner`."""
    return host != "cedar" or (now // 60 % 2 == 0 and owner != "bob")


def is_open(queue: str, now: float) -> bool:
    """Whether the queue's dispatch and run windows are open."""
    return queue not in ("shifts", "thawed") or now // 60 % 1440 != 12 * 60 + 1


def random_configs(rng: Random) -> PoolConfigs:
    return configs(tuple(name for name in POLICIES if rng.random() < 0.25))


@cache
def configs(policies: tuple[str, ...]) -> PoolConfigs:
    text = f"POLICIES = {', '.join(policies)}\n{_POOL}" + "".join(POLICIES[name] for name in policies)
    nodes = [
        f"{text}FULL_HOSTNAME = {host}\nNUM_CPUS = {node.cpus}\nMEMORY = {node.memory_mib}\n{node.settings}"
        for host, node in MACHINES.items()
    ]
    return PoolConfigs(
        Config.from_text(text, "COLLECTOR"),
        Config.from_text(text, "NEGOTIATOR"),
        Config.from_text(text, "SCHEDD"),
        [Config.from_text(node, "STARTD") for node in nodes],
    )
