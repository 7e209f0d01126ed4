"""The known nodes on disk: a file for each, named for its login."""

from pathlib import Path

import structlog
from msgspec import DecodeError, msgpack

from roost.base.atomic_write import replace_file
from roost.protocol.addresses import MAIN_CHANNEL, Address, Role, login_of, with_channel

from .known_nodes import NodeRecord, SaveNode

FORMAT = 1

log = structlog.get_logger()


class NodeStore:
    """No job depends on these records, so they are not synced, and one that fails is only logged."""

    def __init__(self, state_dir: str) -> None:
        self._folder = Path(state_dir, "nodes")
        self._folder.mkdir(exist_ok=True)

    def load(self) -> dict[Address, NodeRecord]:
        records = {}
        for path in self._folder.glob(f"{Role.NODE}.*"):
            try:
                found, record = msgpack.decode(path.read_bytes(), type=tuple[int, NodeRecord])
                if found != FORMAT:
                    raise DecodeError(f"it has format {found}, not {FORMAT}")
                records[with_channel(path.name, MAIN_CHANNEL)] = record
            except (OSError, DecodeError) as error:
                log.warning("cannot read a node's record", path=str(path), problem=str(error))
        return records

    def save(self, action: SaveNode) -> None:
        path = self._folder / login_of(action.node)
        try:
            if action.record is None:
                path.unlink(missing_ok=True)
            else:
                replace_file(path, msgpack.encode((FORMAT, action.record)), durable=False)
        except OSError as error:
            log.warning("cannot save a node's record", problem=str(error))
