"""The macros that exist before any file is read. Each is worked out only when something reads it."""

import os
import sys
from collections.abc import Callable
from functools import cache

from roost.base.version import HTCONDOR_VERSION

from .literals import to_boolean
from .macros import MacroTable

_ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL"}
_DISTRIBUTIONS = {"almalinux": "AlmaLinux", "amzn": "AmazonLinux", "centos": "CentOS", "rhel": "RedHat"}
_CPU_LIMIT_VARIABLES = ("OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE")
_SUBSYSTEMS = ("tool", "master", "collector", "negotiator", "schedd", "startd", "shadow", "starter", "submit")
_UNROUTED = "192.0.2.1"


def default_pool_dir() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "roost", "pool")


def _hostname(table: MacroTable) -> str:
    name, domain = os.uname().nodename, table.expand("$(DEFAULT_DOMAIN_NAME)")
    return f"{name}.{domain}" if domain and "." not in name else name


@cache
def _ip_address() -> str:
    import socket

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        # Connecting a datagram socket picks a route and sends nothing.
        return str(probe.getsockname()[0]) if probe.connect_ex((_UNROUTED, 9)) == 0 else "127.0.0.1"


@cache
def _release() -> dict[str, str]:
    import platform

    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _distribution() -> str:
    name = _release().get("ID", "linux")
    return _DISTRIBUTIONS.get(name, name.capitalize())


def _release_numbers() -> list[int]:
    """The distribution's major and minor version."""
    parts = [int(part) for part in _release().get("VERSION_ID", "").split(".") if part.isdigit()]
    return [*parts, 0, 0][:2]


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _physical_cpus() -> int:
    import psutil

    return min(psutil.cpu_count(logical=False) or _cpus(), _cpus())


def _counted_cpus(table: MacroTable) -> str:
    threads_count = to_boolean(table.expand("$(COUNT_HYPERTHREAD_CPUS:true)"))
    return "$(DETECTED_CORES)" if threads_count else "$(DETECTED_PHYSICAL_CPUS)"


def _cpus_limit(table: MacroTable) -> int:
    from roost.base.cgroups import cpu_limit, own_cgroups

    limits = [table.expand("$(DETECTED_CPUS)"), *(os.environ.get(name, "") for name in _CPU_LIMIT_VARIABLES)]
    cpus = min((int(limit) for limit in limits if limit.isdecimal() and int(limit)), default=_cpus())
    return max(int(min(cpus, cpu_limit(own_cgroups()) or cpus)), 1)


def _memory_mib() -> int:
    from roost.base.cgroups import memory_limit_bytes, own_cgroups

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, memory_limit_bytes(own_cgroups()) or physical) // 2**20


def _account(key: int | str, field: str) -> str:
    import pwd

    try:
        return str(getattr(pwd.getpwuid(key) if isinstance(key, int) else pwd.getpwnam(key), field))
    except KeyError:
        return ""


def _is_subsystem(name: str) -> Callable[[MacroTable], object]:
    return lambda table: str(table.expand("$(SUBSYSTEM)").lower() == name).lower()


PREDEFINED: dict[str, Callable[[MacroTable], object]] = {
    "arch": lambda _: _ARCHITECTURES.get(os.uname().machine, os.uname().machine),
    "condor_version": lambda _: ".".join(map(str, HTCONDOR_VERSION)),
    "condorisadmin": lambda _: str(os.getuid() == 0).lower(),
    "default_pool_dir": lambda _: default_pool_dir(),
    "detected_cores": lambda _: _cpus(),
    "detected_cpus": _counted_cpus,
    "detected_cpus_limit": _cpus_limit,
    "detected_hostname": _hostname,
    "detected_memory": lambda _: _memory_mib(),
    "detected_physical_cpus": lambda _: _physical_cpus(),
    "hostname": lambda table: table.expand("$(FULL_HOSTNAME)").partition(".")[0],
    "hour": lambda _: 3600,
    "ip_address": lambda _: _ip_address(),
    "ip_address_is_ipv6": lambda _: "false",
    "ipv4_address": lambda _: _ip_address(),
    "islinux": lambda _: "true",
    "iswindows": lambda _: "false",
    "minute": lambda _: 60,
    "opsys": lambda _: "LINUX",
    "opsysandver": lambda _: "$(OPSYSNAME)$(OPSYSMAJORVER)",
    "opsyslegacy": lambda _: "LINUX",
    "opsyslongname": lambda _: _release().get("PRETTY_NAME", "Linux"),
    "opsysmajorver": lambda _: _release_numbers()[0],
    "opsysname": lambda _: _distribution(),
    "opsysshortname": lambda _: _distribution(),
    "opsysver": lambda _: _release_numbers()[0] * 100 + _release_numbers()[1],
    "pid": lambda _: os.getpid(),
    "ppid": lambda _: os.getppid(),
    "real_gid": lambda _: os.getgid(),
    "real_uid": lambda _: os.getuid(),
    "tilde": lambda _: _account("condor", "pw_dir"),
    "uname_arch": lambda _: os.uname().machine,
    "uname_opsys": lambda _: os.uname().sysname,
    "username": lambda _: _account(os.getuid(), "pw_name") or os.getuid(),
    **{f"is{name}": _is_subsystem(name) for name in _SUBSYSTEMS},
}
