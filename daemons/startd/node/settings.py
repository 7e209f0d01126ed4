"""A node as its settings describe it: its slots, and the attributes that they start with."""

import re

from roost.base.version import VERSION_STRING
from roost.classads import ClassAd, Expr, parse
from roost.classads.ad import is_name
from roost.config import Config
from roost.config.advertised import advertised_settings
from roost.config.settings import pool, startd
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import SCRATCH_PLACEHOLDER
from roost.matching.resources import STEPS
from roost.protocol.addresses import contact

from ..effects import MachineFacts
from .resources import NodeResources, SlotSpec, node_resources, slot_specs

POLICY = {
    "Start": startd.START,
    "Rank": startd.RANK,
    "IsOwner": startd.IS_OWNER,
    "SlotWeight": startd.SLOT_WEIGHT,
    "WANT_SUSPEND": startd.WANT_SUSPEND,
    "SUSPEND": startd.SUSPEND,
    "CONTINUE": startd.CONTINUE,
    "PREEMPT": startd.PREEMPT,
    "WANT_VACATE": startd.WANT_VACATE,
    "KILL": startd.KILL,
    "WANT_HOLD": startd.WANT_HOLD,
    "WANT_HOLD_REASON": startd.WANT_HOLD_REASON,
    "WANT_HOLD_SUBCODE": startd.WANT_HOLD_SUBCODE,
    "MaxJobRetirementTime": startd.MAX_JOB_RETIREMENT_TIME,
    "MachineMaxVacateTime": startd.MACHINE_MAX_VACATE_TIME,
    "CLAIM_WORKLIFE": startd.CLAIM_WORKLIFE,
    **{f"ModifyRequest{name}": startd.MODIFY_REQUEST_EXPR.named(name) for name in STEPS},
}
"""The policy settings, by the slot attribute that each becomes."""

_TEXTS = ("Arch", "OpSys", "OpSysAndVer", "OpSysLegacy", "OpSysLongName", "OpSysName", "OpSysShortName")
_NUMBERS = {
    "OpSysMajorVer": "OPSYSMAJORVER",
    "OpSysVer": "OPSYSVER",
    "DetectedCpus": "DETECTED_CPUS",
    "DetectedMemory": "DETECTED_MEMORY",
}
_CAPABILITIES = (
    "HasFileTransfer",
    "HasIOProxy",
    "HasJobDeferral",
    "HasReconnect",
    "HasSelfCheckpointTransfers",
)
_JOB_ATTRIBUTES = ("GlobalJobId", attr.JOB_UNIVERSE, "NiceUser", "ImageSize", "ExecutableSize", "DiskUsage")
DEFAULT_POLICY_INTERVAL_S = 1.0


class NodeSettings:
    """The startd's configuration, parsed into slots and attributes. Raises UserError if it is invalid."""

    def __init__(self, config: Config, facts: MachineFacts) -> None:
        self.host = config[pool.FULL_HOSTNAME]
        self.draining_start = config[startd.DEFAULT_DRAINING_START_EXPR]
        self.resources = node_resources(config, facts)
        self.specs = slot_specs(config, self.resources)
        self.totals = _totals(self.resources, facts)
        """The attributes that describe the resources which `specs` divide."""
        self.shared = _identity(config)
        self.shared.update(facts.hardware)
        self.shared.update(facts.url_attributes)
        self.shared.update(facts.confinement)
        self.shared.update({name: expr for name, row in POLICY.items() if (expr := config[row]) is not None})
        self.shared.update(
            {name: expr for name, row in startd.VANILLA_POLICY.items() if (expr := config[row]) is not None}
        )
        self.shared.update(advertised_settings(config, _advertised(config)))
        self.fixed = {"Machine": self.host, "TimeZone": config[pool.TIMEZONE]}
        """What other daemons rely on, and no setting or program may replace."""
        self.latches = advertised_settings(config, config[startd.STARTD_LATCH_EXPRS])
        has_slot_settings = any(
            re.match(r"slot(_type_)?\d+_", name, re.IGNORECASE) for name in config.names()
        )
        self.own = [
            _own_attributes(config, slot_id, spec) if has_slot_settings else {}
            for slot_id, spec in enumerate(self.specs, 1)
        ]
        """What the settings give to each configured slot alone."""
        self.job_attributes = (*_JOB_ATTRIBUTES, *filter(is_name, config[startd.STARTD_JOB_ATTRS]))
        self.slot_attributes = tuple(filter(is_name, config[startd.STARTD_SLOT_ATTRS]))
        self.fixed_load = config[startd.LOAD_AVG]
        self.fixed_idle_s = config[startd.KEYBOARD_IDLE]
        self.disk_overrun_mib = config[startd.DISK_OVERRUN_MB]
        self.reschedules_at_checkpoint = config[startd.CHECK_REACTIVATE_AFTER_CHECKPOINT]
        is_set = startd.POLLING_INTERVAL in config
        self.policy_interval_s = config[startd.POLLING_INTERVAL] if is_set else DEFAULT_POLICY_INTERVAL_S
        """How often a policy that reads the time is evaluated."""


def device_attribute(resource: str, device: str) -> str:
    """The name of the ad that describes one device."""
    return f"{resource}_{as_name(device)}"


def as_name(device: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", device)


def _identity(config: Config) -> ClassAd:
    ad = ClassAd({"MyType": "Machine", "TargetType": "Job"})
    ad.update({name: config.text(name) or "" for name in _TEXTS})
    ad.update(
        {name: int(n) for name, macro in _NUMBERS.items() if (n := config.text(macro) or "").isdecimal()}
    )
    ad.update(dict.fromkeys(_CAPABILITIES, True))
    ad.update(
        {
            **dict.fromkeys(("MyAddress", "StartdIpAddr"), contact(config[pool.FULL_HOSTNAME])),
            "UidDomain": config[pool.UID_DOMAIN],
            "FileSystemDomain": config[pool.FILESYSTEM_DOMAIN],
            "CondorScratchDir": SCRATCH_PLACEHOLDER,
            "CondorVersion": VERSION_STRING,
            "CondorPlatform": config.expand("$CondorPlatform: $(ARCH)-$(OPSYSNAME)_$(OPSYSMAJORVER) $"),
            "Requirements": parse("START"),
            "TotalJobRunTime": parse("time() - JobStart - TotalJobSuspendTime"),
            "TotalJobSuspendTime": parse(
                'PastJobSuspendTime + (Activity == "Suspended" ? time() - EnteredCurrentActivity : 0)'
            ),
            "CurrentRank": 0.0,
            "CondorLoadAvg": 0.0,
            "VirtualMemory": 0,
        }
    )
    return ad


def _totals(resources: NodeResources, facts: MachineFacts) -> ClassAd:
    custom = [name for name in resources.amounts if name not in STEPS]
    ad = ClassAd({"MachineResources": " ".join([*STEPS, "Swap", *custom])})
    ad.update({"Total" + name: amount for name, amount in resources.amounts.items()})
    ad["TotalCpus"] = float(resources.amounts["Cpus"])
    inventories = {name.lower(): inventory for name, inventory in facts.inventories.items()}
    for name in custom:
        inventory = inventories.get(name.lower(), ClassAd()).copy()
        common = _nested(inventory, "Common")
        for device in dict.fromkeys(resources.devices.get(name, ())):
            ad[device_attribute(name, device)] = {
                **common,
                **_nested(inventory, as_name(device)),
                "Id": device,
            }
        ad.update({f"{name}_{key}": value for key, value in common.items()})
        ad["Detected" + name] = resources.amounts[name]
        ad.update(inventory)
    return ad


def _nested(inventory: ClassAd, name: str) -> dict[str, object]:
    """Take a nested ad out of an inventory."""
    value = inventory.evaluate(name, 0.0)
    if not isinstance(value, ClassAd):
        return {}
    inventory.pop(name)
    return dict(value.items())


def _advertised(config: Config) -> tuple[str, ...]:
    return (*config[startd.SYSTEM_STARTD_ATTRS], *config[startd.STARTD_ATTRS], *config[startd.STARTD_EXPRS])


def _own_attributes(config: Config, slot_id: int, spec: SlotSpec) -> dict[str, Expr]:
    prefixes = (f"SLOT{slot_id}_", f"SLOT_TYPE_{spec.type_id}_")
    listed = [name for each in prefixes for name in (config.text(f"{each}STARTD_ATTRS") or "").split(",")]
    own = advertised_settings(config, _advertised(config), prefixes)
    own |= advertised_settings(config, tuple(" ".join(listed).split()), (*prefixes, ""))
    for attribute, row in POLICY.items():
        if found := advertised_settings(config, (row.name,), prefixes):
            own[attribute] = found[row.name]
    return own
