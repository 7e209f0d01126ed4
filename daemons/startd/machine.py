"""Finding out about the real machine: its disk, its devices, its load and whether someone is using it."""

import csv
import glob
import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ...classads import ClassAd, ParseError
from ...classads.formats import read_ads
from ...config import Config
from ...config.constants import to_boolean, to_number
from ...config.errors import UserError
from ...config.settings import pool, startd
from ...jobs.arguments import split_new
from ...protocol.bus import steady_time
from .effects import Facts, Sensed

INVENTORY_TIMEOUT_S = 60
_GPU_FIELDS = "uuid,name,compute_cap,memory.total"


def gather_facts(config: Config) -> Facts:
    """Raises UserError if an inventory command fails."""
    inventories = {}
    for name in config.members(startd.MACHINE_RESOURCE_INVENTORY):
        setting = startd.MACHINE_RESOURCE_INVENTORY.named(name)
        # HTCondor's own way to find GPUs is a program that only it has.
        if (command := config[setting]) and "condor_gpu_discovery" not in command:
            try:
                ads = read_ads(_output_of(split_new(command)))
            except (OSError, subprocess.SubprocessError, ParseError, ValueError) as error:
                raise UserError(f"{config.where(setting.name)}: {setting.name} failed: {error}") from None
            inventories["GPUs" if name.lower() == "gpus" else name] = ads[0] if ads else ClassAd()
    detect = config[startd.STARTD_DETECT_GPUS]
    if "GPUs" not in inventories and detect and to_boolean(detect) is not False and (gpus := _nvidia_gpus()):
        inventories["GPUs"] = gpus
    return Facts(free_disk_kib(config[pool.EXECUTE]), inventories)


def free_disk_kib(folder: str) -> int:
    """On the disk where the folder is, or will be."""
    existing = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    return shutil.disk_usage(existing).free // 1024


def sense(console_devices: tuple[str, ...]) -> Sensed:
    console_s = _idle_s([os.path.join("/dev", name) for name in console_devices])
    terminals_s = _idle_s(glob.glob("/dev/pts/[0-9]*") + glob.glob("/dev/tty[1-9]"))
    return Sensed(round(os.getloadavg()[0], 2), min(console_s, terminals_s), console_s)


def _idle_s(devices: list[str]) -> int:
    """Since the last of these was read from, or else since the machine started."""
    idle_s = steady_time()
    for device in devices:
        with suppress(OSError):
            idle_s = min(idle_s, time.time() - os.stat(device).st_atime)
    return max(int(idle_s), 0)


def _output_of(command: list[str]) -> str:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
        timeout=INVENTORY_TIMEOUT_S,
    ).stdout


def _nvidia_gpus() -> ClassAd | None:
    """An inventory like that of condor_gpu_discovery."""
    if shutil.which("nvidia-smi") is None:
        return None
    try:
        table = _output_of(["nvidia-smi", f"--query-gpu={_GPU_FIELDS}", "--format=csv,noheader,nounits"])
        cuda = re.search(r"CUDA Version\s*: (\d+)\.(\d+)", _output_of(["nvidia-smi"]))
    except (OSError, subprocess.SubprocessError):
        return None
    inventory, ids = ClassAd(), []
    for uuid, name, capability, memory_mib in csv.reader(table.splitlines(), skipinitialspace=True):
        ids.append(uuid[: len("GPU-") + 8])
        known = {"Capability": to_number(capability), "GlobalMemoryMb": to_number(memory_mib)}
        numbers = {key: value for key, value in known.items() if value is not None}
        inventory[ids[-1].replace("-", "_")] = {
            "DeviceName": name,
            "DeviceUuid": uuid[len("GPU-") :],
            **numbers,
        }
    if cuda:
        version = int(cuda[1]) * 1000 + int(cuda[2]) * 10
        inventory["CUDAMaxSupportedVersion"] = version
        inventory["Common"] = {"MaxSupportedVersion": version, "DriverVersion": float(f"{cuda[1]}.{cuda[2]}")}
    inventory["DetectedGPUs"] = ",".join(ids)
    return inventory if ids else None
