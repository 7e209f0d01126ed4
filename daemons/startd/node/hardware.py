"""Finding out about the real machine: its disk, its devices, its load and whether someone is using it."""

import glob
import os
import re
import shutil
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from roost.base.errors import UserError
from roost.classads import ClassAd, ParseError
from roost.classads.formats import read_ads
from roost.config import Config
from roost.config.literals import to_boolean
from roost.config.settings import pool, startd
from roost.jobs.arguments import split_new
from roost.matching.resources import GPU_PROBLEM
from roost.protocol.transport.bus import steady_time

from ...execution.runtimes.installed import Installed
from ..effects import MachineFacts, MachineMeasured
from .gpus import gpu_inventory
from .inventory import InventoryFailed, output_of
from .url_schemes import find_schemes

INVENTORY_TIMEOUT_S = 60
SHORT_DISK_BYTES = 128 * 2**20
_PUBLISHED_CPU_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
_CPU_NUMBERS = {"CpuFamily": "cpu family", "CpuModelNumber": "model"}
_X86_LEVELS = (
    ("cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"),
    ("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"),
    ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
)
"""What x86-64-v2, v3 and v4 each add."""


def gather_facts(config: Config) -> MachineFacts:
    """Detect the machine's disk, devices and CPU. Raises UserError if an inventory command fails."""
    inventories = {}
    for name in config.members(startd.MACHINE_RESOURCE_INVENTORY):
        setting = startd.MACHINE_RESOURCE_INVENTORY.named(name)
        # HTCondor's own way to find GPUs is a program that only it has.
        if (command := config[setting]) and "condor_gpu_discovery" not in command:
            try:
                ads = read_ads(output_of(split_new(command), INVENTORY_TIMEOUT_S))
            except InventoryFailed as error:
                raise UserError(f"{config.where(setting.name)}: {setting.name} failed: it {error}") from None
            except (ParseError, ValueError) as error:
                raise UserError(f"{config.where(setting.name)}: {setting.name} failed: {error}") from None
            inventories["GPUs" if name.lower() == "gpus" else name] = ads[0] if ads else ClassAd()
    detect = config[startd.STARTD_DETECT_GPUS]
    if "GPUs" not in inventories and detect and to_boolean(detect) is not False and (gpus := gpu_inventory()):
        is_configured = config[startd.MACHINE_RESOURCE.named("GPUs")]
        if not (is_configured and GPU_PROBLEM in gpus):
            inventories["GPUs"] = gpus
    return MachineFacts(
        free_disk_kib(config[pool.EXECUTE]),
        inventories,
        _hardware() | Installed(config).attributes,
        url_attributes=find_schemes(config).attributes,
    )


def free_disk_kib(folder: str) -> int:
    """The free space on the disk where the folder is, or will be."""
    return shutil.disk_usage(_nearest_existing(folder)).free // 1024


def _nearest_existing(folder: str) -> Path:
    return next(path for path in (Path(folder), *Path(folder).parents) if path.exists())


def is_disk_short(folder: str) -> bool:
    with suppress(OSError):
        disk = shutil.disk_usage(folder)
        return disk.free < min(SHORT_DISK_BYTES, disk.total / 10)
    return False


def measure_machine(console_devices: tuple[str, ...], execute_folder: str) -> MachineMeasured:
    console_s = _idle_s([os.path.join("/dev", name) for name in console_devices])
    terminals_s = _idle_s(glob.glob("/dev/pts/[0-9]*") + glob.glob("/dev/tty[1-9]"))
    measured = MachineMeasured(round(os.getloadavg()[0], 2), min(console_s, terminals_s), console_s)
    with suppress(OSError):
        disk = shutil.disk_usage(_nearest_existing(execute_folder))
        measured.disk_kib, measured.free_disk_kib = disk.total // 1024, disk.free // 1024
    return measured


def _idle_s(devices: list[str]) -> int:
    """Seconds since any of the devices was read from, or else since the machine started."""
    idle_s = steady_time()
    for device in devices:
        with suppress(OSError):
            idle_s = min(idle_s, time.time() - os.stat(device).st_atime)
    return max(int(idle_s), 0)


def _hardware() -> dict[str, object]:
    with open("/proc/cpuinfo", encoding="utf-8") as lines:
        first = dict(re.findall(r"(.*?)\s*: (.*)", "".join(takewhile(str.strip, lines))))
    flags, system = set(first.get("flags", "").split()), os.uname()
    found: dict[str, object] = {f"has_{flag}": True for flag in _PUBLISHED_CPU_FLAGS if flag in flags}
    found |= {name: int(first[key]) for name, key in _CPU_NUMBERS.items() if first.get(key, "").isdecimal()}
    found |= {f"Utsname{part.title()}": getattr(system, part) for part in ("sysname", "release", "machine")}
    if system.machine == "x86_64":
        found["Microarch"] = f"x86_64-v{1 + len(list(takewhile(flags.issuperset, _X86_LEVELS)))}"
    return found
