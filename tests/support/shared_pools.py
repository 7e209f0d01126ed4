"""A real shared pool on this machine: Mosquitto with TLS, a DIR for each "machine", and accounts of its own.

It is set up with the commands that an administrator types. `alice` and `bob` have accounts on the central
machine. `guest` is the account behind the remote login carol@laptop, and the pool has no account carol.
"""

import os
import pwd
import shutil
import tempfile
import textwrap
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pools import SMALL_NODE, LivePool
from prerequisites import free_port, need, need_other_accounts, new_account
from terminals import Terminal


class User:
    """An account, the folder in which it works, and the pool's DIR as it sees it."""

    def __init__(self, pool, name, pool_dir=None):
        self.pool, self.name, self.account = pool, name, pwd.getpwnam(name)
        self.home = pool.root / name
        self.home.mkdir(0o700)
        os.chown(self.home, self.account.pw_uid, self.account.pw_gid)
        self.dir = pool_dir or self.home / "pool"

    def _options(self, extra_env):
        ids = {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        env = {"CONDOR_CONFIG": str(self.dir / "condor_config"), "HOME": str(self.home)}
        return {"cwd": self.home, "env": env | extra_env, **ids}

    def run(self, *command, **options):
        return self.pool.run(*command, **self._options(options.pop("env", {})), **options)

    def terminal(self, *command):
        options = self._options({})
        return Terminal(command, **options | {"env": self.pool.env | options["env"]})

    def out(self, *command, **options):
        return self.run(*command, **options).stdout.strip()

    def refusal(self, *command, **options):
        """All that a command says, which must fail."""
        done = self.run(*command, check=False, **options)
        assert done.returncode != 0, done.stdout
        return done.stdout + done.stderr

    def write(self, name, text):
        path = self.home / name
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        os.chown(path, self.account.pw_uid, self.account.pw_gid)
        path.chmod(0o755)
        return name

    def read(self, name):
        return (self.home / name).read_text()

    def describe(self, script, extra=""):
        """A submit file for a shell script, which prints to `out`."""
        self.write("job.sh", "#!/bin/sh\n" + textwrap.dedent(script))
        fixed = "executable = job.sh\noutput = out\nerror = out\nshould_transfer_files = YES\n"
        return self.write("job.sub", f"{fixed}{extra}\nqueue\n")

    def submit(self, script, extra="", *arguments):
        return self.out("condor_submit", "-terse", *arguments, self.describe(script, extra)).split()[0]

    def output_of(self, script, extra=""):
        """Run a job to its end. A remote user's goes through the spool."""
        if self is self.pool.guest:
            self.pool.wait_for_status(job := self.submit(script, extra, "-spool"), 4)
            self.run("condor_transfer_data", job)
        else:
            self.pool.wait_until_gone(self.submit(script, extra))
        return self.read("out").strip()


class SharedPool(LivePool):
    """A real shared pool. Its own commands run as root on the central manager."""

    def __init__(self, root, cleanup, prefix):
        """`prefix` is a command under which the daemons start."""
        super().__init__(root)
        self._prefix, self._registry = prefix, f"UID_REGISTRY = {root}/uids\n"
        self.root, self.port, self._cleanup = root, free_port(), cleanup
        self.dir.mkdir()
        self.set("")
        cleanup.callback(self.close)
        where = ("--name", "localhost", "--listen", "127.0.0.1", "--port", self.port)
        self.run(*prefix, "roost", "init", "--dir", self.dir, *where)
        self.alice, self.bob = (User(self, self.new_account(name), self.dir) for name in ("alice", "bob"))
        self.guest = User(self, self.new_account("guest"))
        self.guest.run("roost", "join", "--dir", self.guest.dir, input=self.invite("user", "carol@laptop"))

    def new_account(self, label):
        return self._cleanup.enter_context(new_account(label))

    def set(self, settings):
        (self.dir / "pool.conf").write_text(self._registry + textwrap.dedent(settings) + "\n")

    def invite(self, role, name, *flags):
        return self.out("roost", "login", "add", role, name, *flags)

    def add_node(self, host, settings="", prefix=()):
        """Join another machine, and give its DIR once its slots are in the pool."""
        folder = self.root / host
        folder.mkdir()
        (folder / "pool.conf").write_text(SMALL_NODE + self._registry + textwrap.dedent(settings) + "\n")
        self._cleanup.callback(self.run, "roost", "down", "--dir", folder)
        self.run(*self._prefix, *prefix, "roost", "join", "--dir", folder, input=self.invite("node", host))
        self.wait_for(lambda: host in self.machines(), f"{host} to appear")
        return folder

    def machines(self):
        return set(self.out("condor_status", "-af", "Machine").split())

    def wait_until_gone(self, job):
        self.wait_for(lambda: not self.query(job, "ClusterId"), f"{job} to leave the queue")


@contextmanager
def shared_pool(prefix=()):
    need_other_accounts()
    need(shutil.which("mosquitto") and shutil.which("openssl"), "Mosquitto and openssl")
    with ExitStack() as cleanup:
        # Other accounts cannot enter pytest's own folders.
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="roost-shared-")))
        root.chmod(0o755)
        yield SharedPool(root, cleanup, prefix)
