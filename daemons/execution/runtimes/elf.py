"""Finding the loader that a dynamically linked program names."""

import os
import struct

from roost.transfer.packing import READ_FLAGS

_MAGIC_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_FILE_HEADER = struct.Struct("<32xQ14xHH")
_SEGMENT_HEADER = struct.Struct("<I4xQ16xQ")
_PT_INTERP = 3
_START_BYTES = 65536


def loader_of(path: str) -> str:
    """Empty for a static program, and for any other kind of file."""
    try:
        with open(os.open(path, READ_FLAGS | os.O_NOFOLLOW), "rb") as file:
            start = file.read(_START_BYTES) or b""
        if not start.startswith(_MAGIC_64_BIT_LITTLE_ENDIAN):
            return ""
        table, entry_size, count = _FILE_HEADER.unpack_from(start)
        for number in range(count):
            kind, offset, size = _SEGMENT_HEADER.unpack_from(start, table + number * entry_size)
            if kind == _PT_INTERP:
                return os.fsdecode(start[offset : offset + size].partition(b"\0")[0])
    except (OSError, OverflowError, struct.error):
        pass
    return ""
