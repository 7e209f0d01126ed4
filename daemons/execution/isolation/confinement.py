"""What one job gives up, and how its first process applies that."""

from typing import NamedTuple

from . import landlock
from .namespaces import Mounts


class Confinement(NamedTuple):
    """What one job gives up."""

    mounts: Mounts | None = None
    needed_paths: tuple[str, ...] = ()
    """Paths that stay visible, even under a folder that is replaced."""
    no_new_privileges: bool = False
    landlock: bool = False
    private_umask: bool = False
    """For a job that shares a temporary folder with other users."""
    may_signal_outside: bool = False
    """For a job session, whose Landlock scope cannot hold the job's own processes."""

    def enter(self, workdir: str) -> dict[str, str]:
        """In the job's first process, before it takes the job's account. Returns as `Mounts.enter` does."""
        originals = self.mounts.enter(workdir, self.needed_paths) if self.mounts else {}
        if self.no_new_privileges:
            landlock.forbid_new_privileges()
        if self.landlock:
            landlock.enter_scope(with_signals=not self.may_signal_outside)
        return originals
