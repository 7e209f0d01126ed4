"""Everything outside a description that its job ads depend on."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from roost.config import Config
from roost.config.settings import Setting

if TYPE_CHECKING:
    from datetime import tzinfo

T = TypeVar("T")


class Context:
    """Who submits, where and when. One context serves many submissions, and caches the settings it reads.

    `now` is the pool's time. `folder`, `owner` and `environment` default to this process's, and `zone` to the
    pool's. Without `touch_files` no job's files are looked at, and all count as empty; without `check_files`
    only the executable and `initialdir` must exist. `spool` makes jobs wait for their inputs. With `late`, a
    description with max_materialize or max_idle gives a recipe and only its first jobs.
    """

    def __init__(
        self,
        config: Config,
        *,
        now: float,
        folder: str | None = None,
        owner: str | None = None,
        environment: Mapping[str, str] = os.environ,
        zone: "tzinfo | str | None" = None,
        touch_files: bool = True,
        check_files: bool = True,
        allow_crlf_script: bool = False,
        spool: bool = False,
        late: bool = False,
    ) -> None:
        self.config = config
        self.now = now
        self.folder = os.path.abspath(folder or os.curdir)
        self.environment = environment
        self.touch_files = touch_files
        self.check_files = check_files and touch_files
        self.allow_crlf_script = allow_crlf_script
        self.spool = spool
        self.late = late and not spool  # Each spooled job's inputs are sent at submission.
        self._owner = owner
        self._zone = zone
        self._settings: dict[str, Any] = {}

    @property
    def owner(self) -> str:
        return self._owner or self.macro("USERNAME")

    @property
    def zone(self) -> "tzinfo | None":
        """The time zone in which to read times. None stands for this machine's own."""
        if not self._zone:
            from roost.config.timezone import zone_of

            return zone_of(self.config)
        if not isinstance(self._zone, str):
            return self._zone
        from zoneinfo import ZoneInfo

        return ZoneInfo(self._zone)

    def __getitem__(self, setting: Setting[T]) -> T:
        if setting.name not in self._settings:
            self._settings[setting.name] = self.config[setting]
        value: T = self._settings[setting.name]
        return value

    def names_read(self) -> list[str]:
        """The settings and configuration macros that have been read so far."""
        return [key.removeprefix("$(").removesuffix(")") for key in self._settings]

    def macro(self, name: str) -> str:
        """The value of a configuration macro that is no setting, or the empty string."""
        key = f"$({name})"
        if key not in self._settings:
            self._settings[key] = self.config.text(name) or ""
        return str(self._settings[key])
