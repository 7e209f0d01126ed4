"""A personal pool with no node of its own, run by an ordinary account that is made for it."""

import json
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pools import LivePool
from prerequisites import need_other_accounts, new_account

SETTINGS = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
GROW_HOST = 127.0.0.1
GROW_INTERVAL = 0.2
"""
SLEEPER = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nlog = log\n"
TIMEOUT_S = 90


class GrowingPool(LivePool):
    def __init__(self, root, user):
        super().__init__(root / "home")
        self.root, self.user = root, user
        self.env["HOME"] = str(root / "home")
        self.configure(SETTINGS)
        for path in (root / "home", self.work):
            shutil.chown(path, user, user)

    def run(self, *command, timeout=TIMEOUT_S, **options):
        ids = {"user": self.user, "group": self.user, "extra_groups": []}
        return super().run(*command, timeout=timeout, **ids | options)

    def wait_for(self, condition, what="a condition", timeout=TIMEOUT_S, longest_pause=0.5):
        return super().wait_for(condition, what, timeout, longest_pause)

    def grow(self, *arguments):
        return self.out("roost", "grow", *arguments)

    def allocations(self):
        sources = json.loads(self.grow("list", "--json"))
        return [each for source in sources for each in source["allocations"]]

    def machines(self):
        return sorted(set(self.out("condor_status", "-af", "Machine").split()))

    def wait_for_why(self, job, text):
        return self.wait_for(
            lambda: text in (said := self.out("roost", "why", job, check=False)) and said, text
        )

    def reset(self):
        """Leave the pool running, with no job and no source."""
        self.up()
        self.run("condor_rm", "-all", check=False)
        self.grow("stop")
        (self.work / "log").unlink(missing_ok=True)


@contextmanager
def growing_pool():
    need_other_accounts()
    with ExitStack() as cleanup:
        # Other accounts cannot enter pytest's own folders.
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="roost-grow-")))
        root.chmod(0o755)
        # sshd refuses an account whose password is locked, and "*" is no password.
        user = cleanup.enter_context(new_account("grow", "--password=*", f"--home-dir={root}/home"))
        pool = GrowingPool(root, user)
        cleanup.callback(pool.close)
        yield pool
