"""What a slot gives each of its jobs: variables, an account, and the two ads in the sandbox.

Most of it is the same for job after job, so it is worked out once for each slot's ad and each cluster.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import ClassAd
from roost.classads.formats.native import Neighbours, format_long
from roost.config import Config
from roost.config.settings import startd
from roost.jobs import attributes as attr
from roost.matching.resources import resource_names

from ...execution.isolation.leases import AccountRequest
from ...execution.isolation.runs import RunIsolation
from ...execution.isolation.settings import IsolationSettings
from ...execution.launcher import JOB_AD, MACHINE_AD, Launcher

GPU_VARIABLES = "GPU_DEVICE_ORDINAL=/(CUDA|OCL)// CUDA_VISIBLE_DEVICES=/CUDA//"
NO_GPU = "10000"
_DEVICE_VARIABLE_RULE = re.compile(r"(\w+)(?:=(\S)(.*?)\2(.*?)\2)?")


class DeviceVariable(NamedTuple):
    """A variable that lists the assigned devices, and the substitution that is applied to each id."""

    name: str
    pattern: "re.Pattern[str]"
    replacement: str


class NodeEnvironment:
    """The node's settings for jobs' environments. Raises UserError if no job could start with them."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.launcher = Launcher(config)
        self.isolation = IsolationSettings(config)
        self.thread_variables = tuple(config[startd.STARTER_NUM_THREADS_ENV_VARS])
        self.device_variables = {"gpus": _device_variables(GPU_VARIABLES)}
        self.unassigned_values = {"gpus": NO_GPU}
        for name in config.members(startd.ENVIRONMENT_FOR_ASSIGNED):
            setting = startd.ENVIRONMENT_FOR_ASSIGNED.named(name)
            try:
                self.device_variables[name.lower()] = _device_variables(config[setting])
            except re.error as error:
                raise UserError(f"{config.where(setting.name)}: a pattern is not valid: {error}.") from None
        for name in config.members(startd.ENVIRONMENT_VALUE_FOR_UNASSIGNED):
            self.unassigned_values[name.lower()] = config[startd.ENVIRONMENT_VALUE_FOR_UNASSIGNED.named(name)]
        self._slot_environments: dict[str, SlotEnvironment] = {}
        self.job_ads, self.machine_ads = Neighbours(), Neighbours()

    def slot_environment(self, slot: ClassAd) -> "SlotEnvironment":
        slot_environment = self._slot_environments.get(slot["Name"])
        if slot_environment is None or slot_environment.slot is not slot:
            slot_environment = self._slot_environments[slot["Name"]] = SlotEnvironment(self, slot)
        return slot_environment


class SlotEnvironment:
    """The variables, account and ad files that one slot gives its jobs."""

    def __init__(self, node_environment: NodeEnvironment, slot: ClassAd) -> None:
        self.slot = slot
        self.launcher = node_environment.launcher
        self.defaults = _thread_counts(node_environment.thread_variables, slot["Cpus"])
        self.imposed = {"_CONDOR_SLOT": slot["Name"].partition("@")[0], "_CONDOR_JOB_PIDS": ""}
        self._node_environment = node_environment
        for resource in resource_names(slot):
            if "Available" + resource in slot:
                self._set_device_variables(resource)

    def ad_files(self, job: ClassAd) -> dict[str, bytes]:
        node = self._node_environment
        return {JOB_AD: _encoded(job, node.job_ads), MACHINE_AD: _encoded(self.slot, node.machine_ads)}

    def isolation(self, job: ClassAd, now: float) -> RunIsolation | None:
        """None if nothing keeps the job apart from the daemon's own account."""
        settings = self._node_environment.isolation
        if not settings.applies:
            return None
        request = self.account_request(job, now) if settings.is_shared else None
        return RunIsolation(settings, request, settings.private_folders(self.slot, job, now))

    def account_request(self, job: ClassAd, now: float) -> AccountRequest:
        config, number = self._node_environment.config, self.imposed["_CONDOR_SLOT"].removeprefix("slot")
        setting = startd.SLOT_USER.named(number)
        return AccountRequest(
            job.string(attr.OWNER, now, ""),
            job.string("User", now, "").lower().endswith(f"@{self.slot['UidDomain']}".lower()),
            config[setting if setting in config else startd.SLOT_USER.named(self.slot["SlotID"])],
            self._node_environment.isolation.dedicated_accounts,
        )

    def _set_device_variables(self, resource: str) -> None:
        devices = split_list(self.slot.string("Assigned" + resource, 0.0, ""))
        unassigned = self._node_environment.unassigned_values.get(resource.lower(), "")
        if devices or unassigned:
            self.imposed[f"_CONDOR_Assigned{resource}"] = ",".join(devices) or unassigned
        for name, pattern, replacement in self._node_environment.device_variables.get(resource.lower(), ()):
            self.imposed[name] = ",".join(pattern.sub(replacement, each, 1) for each in devices) or unassigned


@lru_cache
def _thread_counts(variables: tuple[str, ...], cpus: int) -> Mapping[str, str]:
    return dict.fromkeys(variables, str(cpus))


def _device_variables(text: str) -> list[DeviceVariable]:
    return [
        DeviceVariable(name, re.compile(pattern), replacement.replace("\\", r"\\"))
        for name, _, pattern, replacement in _DEVICE_VARIABLE_RULE.findall(text)
    ]


def _encoded(ad: ClassAd, neighbours: Neighbours) -> bytes:
    return format_long(ad, neighbours.field_texts).encode(errors="surrogateescape")
