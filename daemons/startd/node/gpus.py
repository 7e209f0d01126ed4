"""The NVIDIA devices that this node may offer, in an inventory like that of condor_gpu_discovery."""

import os
import re
import shutil
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from roost.classads import ClassAd
from roost.config.literals import to_number
from roost.matching.resources import GPU_PROBLEM
from roost.protocol.transport.bus import steady_time

from .inventory import InventoryFailed, InventoryTimedOut, excerpt, output_of
from .settings import as_name

NVIDIA_SMI_TIMEOUT_S = 15
HANG_REMEMBERED_S = 30
_QUERY = ["--query-gpu=uuid,name,compute_cap,memory.total,mig.mode.current", "--format=csv,noheader,nounits"]
_SHORT_ID_CHARS = len("GPU-") + 8

_CUDA_VERSION = re.compile(r"CUDA (?:UMD )?Version\s*:\s*(\d+)\.(\d+)")
_LISTED_GPU = re.compile(r"GPU (\d+):.*\(UUID: (\S+)\)")
_LISTED_INSTANCE = re.compile(r"\s*MIG (\S+)\s+Device\s+(\d+):.*\(UUID: (\S+)\)")
_INSTANCE_ROW = re.compile(r"^\|\s+(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+\|\s*\d+MiB /\s*(\d+)MiB", re.M)
"""In nvidia-smi's own table: GPU, GPU instance, compute instance, MIG device and memory."""

_hung_until = 0.0
"""The master checks each node and then forks its startd, and a hang should delay only the first of these."""


class Device(NamedTuple):
    """A whole GPU, or a MIG instance."""

    uuid: str
    name: str
    capability: float | None
    memory_mib: float | None
    alias: str = ""
    """An instance's other id, MIG-GPU-UUID/GI/CI."""


class Gpu(NamedTuple):
    uuid: str
    devices: list[Device]
    """The GPU itself, or in MIG mode its instances."""


def gpu_inventory() -> ClassAd | None:
    """The inventory, or None without nvidia-smi. If there is no device to offer, GPU_PROBLEM says why."""
    if shutil.which("nvidia-smi") is None:
        return None
    try:
        table = _nvidia_smi(*_QUERY)
        banner = ""
        with suppress(InventoryFailed):  # It adds only details.
            banner = _nvidia_smi()
        gpus = read_gpus(table, _nvidia_smi("-L"), banner)
    except InventoryFailed as error:
        return _no_devices(f"nvidia-smi {error}")
    if not any(gpu.devices for gpu in gpus):
        return _no_devices("nvidia-smi shows only GPUs that are in MIG mode and have no instance")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not (devices := visible_devices(gpus, visible)):
        return _no_devices(
            f'it was started with CUDA_VISIBLE_DEVICES="{excerpt(visible or "")}", which shows none'
        )
    return _describe(devices, gpus, banner)


def read_gpus(table: str, listing: str, banner: str) -> list[Gpu]:
    """Parse the output of the query, of `nvidia-smi -L` and of `nvidia-smi`. Raises InventoryFailed."""
    gpus = []
    for line in table.splitlines():
        fields = [field.strip() for field in line.split(",")]
        if len(fields) < 4 or not re.fullmatch(r"GPU-[\w-]+", fields[0], re.ASCII):
            continue  # Warnings, such as that of a corrupted infoROM, come among the rows.
        uuid, name, capability, memory_mib, *mig_mode = fields
        whole = Device(uuid, name, to_number(capability), to_number(memory_mib))
        instances = _instances(whole, listing, banner)
        gpus.append(Gpu(uuid, instances if instances or "Enabled" in mig_mode else [whole]))
    if not gpus:
        raise InventoryFailed(f'printed no list of GPUs, but "{excerpt(table)}"')
    return gpus


def visible_devices(gpus: list[Gpu], visible: str | None) -> list[Device]:
    """Read CUDA_VISIBLE_DEVICES as CUDA does: an invalid entry ends the list, and a repeat voids it."""
    if visible is None:
        return [device for gpu in gpus for device in gpu.devices]
    chosen: list[Device] = []
    for entry in visible.split(","):
        named = _named_by(entry.strip(), gpus)
        if named is None:
            break
        if any(device in chosen for device in named):
            return []
        chosen += named
    return chosen


def _named_by(entry: str, gpus: list[Gpu]) -> list[Device] | None:
    """The devices that an entry names, or None if it is invalid. A GPU in MIG mode names its instances."""
    if index := re.match(r"\+?([0-9]{1,9})(?![0-9])", entry):  # CUDA ignores what follows the digits.
        return gpus[int(index[1])].devices if int(index[1]) < len(gpus) else None
    if entry.startswith("GPU-"):
        matches = [gpu.devices for gpu in gpus if gpu.uuid.startswith(entry)]
    elif entry.startswith("MIG-"):
        devices = [device for gpu in gpus for device in gpu.devices]
        matches = [[each] for each in devices if entry in (each.uuid, each.alias)]
        matches = matches or [[each] for each in devices if "/" not in entry and each.uuid.startswith(entry)]
    else:
        return None
    return matches[0] if len(matches) == 1 else None


def _instances(gpu: Device, listing: str, banner: str) -> list[Device]:
    rows = {(row[0], row[3]): row for row in _INSTANCE_ROW.findall(banner)}
    found, index = [], None
    for line in listing.splitlines():
        if listed := _LISTED_GPU.match(line):
            index = listed[1] if listed[2] == gpu.uuid else None
        elif index is not None and (instance := _LISTED_INSTANCE.match(line)):
            profile, number, uuid = instance.groups()
            device = Device(uuid, f"{gpu.name} MIG {profile}", gpu.capability, _profile_mib(profile))
            if row := rows.get((index, number)):
                device = device._replace(memory_mib=int(row[4]), alias=f"MIG-{gpu.uuid}/{row[1]}/{row[2]}")
            found.append(device)
    return found


def _profile_mib(profile: str) -> int | None:
    """The rounded size in a name such as 1g.5gb, for an instance that nvidia-smi's table lacks."""
    size = re.search(r"(\d+)gb", profile)
    return int(size[1]) * 10**9 // 2**20 if size else None


def _describe(devices: list[Device], gpus: list[Gpu], banner: str) -> ClassAd:
    inventory, ids = ClassAd(), []
    short_ids = Counter(gpu.uuid[:_SHORT_ID_CHARS] for gpu in gpus)
    for device in devices:
        short_id = device.uuid[:_SHORT_ID_CHARS]
        ids.append(short_id if short_ids[short_id] == 1 else device.uuid)
        properties = {
            "DeviceName": device.name,
            "DeviceUuid": device.uuid.removeprefix("GPU-"),
            "Capability": device.capability,
            "GlobalMemoryMb": device.memory_mib,
        }
        inventory[as_name(ids[-1])] = {name: value for name, value in properties.items() if value is not None}
    if cuda := _CUDA_VERSION.search(banner):
        version = int(cuda[1]) * 1000 + int(cuda[2]) * 10
        inventory["CUDAMaxSupportedVersion"] = version
        inventory["Common"] = {"MaxSupportedVersion": version, "DriverVersion": float(f"{cuda[1]}.{cuda[2]}")}
    inventory["DetectedGPUs"] = ",".join(ids)
    return inventory


def _no_devices(problem: str) -> ClassAd:
    """An empty list of devices still sets CUDA_VISIBLE_DEVICES for jobs, which keeps them off hidden GPUs."""
    return ClassAd({"DetectedGPUs": "", GPU_PROBLEM: problem})


def _nvidia_smi(*arguments: str) -> str:
    global _hung_until
    if steady_time() < _hung_until:
        raise InventoryTimedOut(f"gave no answer within {NVIDIA_SMI_TIMEOUT_S:g} seconds")
    try:
        return output_of(["nvidia-smi", *arguments], NVIDIA_SMI_TIMEOUT_S)
    except InventoryTimedOut:
        _hung_until = steady_time() + HANG_REMEMBERED_S
        raise
