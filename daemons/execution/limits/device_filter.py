"""Denying devices to a cgroup v2, which takes a BPF program. See bpf(2) and linux/bpf.h."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import ExitStack

from .interface import Device

_SYS_BPF = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361, "s390x": 351}
_PROG_LOAD, _PROG_ATTACH = 5, 8
_PROG_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE = 15, 6
_ALLOW_MULTI = 2
"""The filters of the cgroups above, such as systemd's or a container's, go on applying."""
_CHARACTER_DEVICE = 2
_LOAD_WORD, _AND, _MOVE, _SKIP_UNLESS_EQUAL, _EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95
_RESULT, _CONTEXT, _TYPE, _MAJOR, _MINOR = range(5)
"""Registers."""


def deny_devices(folder: str, devices: Iterable[Device]) -> None:
    """The filter lasts as long as the cgroup. Raises OSError."""
    instructions = _program(devices)
    code, licence = ctypes.create_string_buffer(b"".join(instructions)), ctypes.create_string_buffer(b"")
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    with ExitStack() as stack:
        program = _bpf(
            _PROG_LOAD, struct.pack("=IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(instructions), *addresses)
        )
        stack.callback(os.close, program)
        stack.callback(os.close, cgroup := os.open(folder, os.O_RDONLY))
        _bpf(_PROG_ATTACH, struct.pack("=IIII", cgroup, program, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI))


def _program(devices: Iterable[Device]) -> list[bytes]:
    """It is given a struct bpf_cgroup_dev_ctx, and returns 1 to allow the access."""
    program = [
        _instruction(_LOAD_WORD, _TYPE, source=_CONTEXT, offset=0),
        _instruction(_AND, _TYPE, value=0xFFFF),  # The high half is the kind of access.
        _instruction(_LOAD_WORD, _MAJOR, source=_CONTEXT, offset=4),
        _instruction(_LOAD_WORD, _MINOR, source=_CONTEXT, offset=8),
    ]
    for major, minor in devices:
        program += [
            _instruction(_SKIP_UNLESS_EQUAL, _TYPE, offset=4, value=_CHARACTER_DEVICE),
            _instruction(_SKIP_UNLESS_EQUAL, _MAJOR, offset=3, value=major),
            _instruction(_SKIP_UNLESS_EQUAL, _MINOR, offset=2, value=minor),
            _instruction(_MOVE, _RESULT, value=0),
            _instruction(_EXIT),
        ]
    return [*program, _instruction(_MOVE, _RESULT, value=1), _instruction(_EXIT)]


def _instruction(opcode: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    registers = source << 4 | target if sys.byteorder == "little" else target << 4 | source
    return struct.pack("=BBhi", opcode, registers, offset, value)


def _bpf(command: int, attributes: bytes) -> int:
    if (number := _SYS_BPF.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, "the number of bpf(2) is not known for this processor")
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    buffer = ctypes.create_string_buffer(attributes)
    result: int = syscall(
        ctypes.c_long(number), ctypes.c_long(command), buffer, ctypes.c_long(len(attributes))
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), f"bpf: {os.strerror(ctypes.get_errno())}")
    return result
