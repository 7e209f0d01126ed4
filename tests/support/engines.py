"""Real engines for `roost grow`: Slurm, sshd and HTCondor, each on loopback and in one folder.

Root starts them. Each gives the variables with which an ordinary account's commands find it.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

SBIN = "/usr/sbin:/usr/local/sbin"
START_TIMEOUT_S = 60

SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=256
EnforcePartLimits=ALL
MaxArraySize=10001
MaxJobCount=20000
{settings}
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=16384
PartitionName=main Nodes=node Default=YES MaxTime=1-0
PartitionName=closed Nodes=node State=DOWN
"""

SSHD_CONF = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
PidFile none
AuthorizedKeysFile {folder}/user_key.pub
StrictModes no
UsePAM no
PasswordAuthentication no
"""

SSH_CONF = """\
Host *
    HostName 127.0.0.1
    Port {port}
    IdentityFile {folder}/user_key
    UserKnownHostsFile {folder}/known_hosts
"""

HTCONDOR_CONF = """\
RELEASE_DIR = {release}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}
RUN = $(LOCAL_DIR)/run
LOCK = $(LOCAL_DIR)/lock
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
use ROLE: Personal
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
BASE_CGROUP =
DOCKER =
SINGULARITY =
JAVA =
STARTD_DETECT_GPUS =
ENABLE_URL_TRANSFERS = false
MAIL = /bin/true
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_DEFAULT_AUTHENTICATION = REQUIRED
ALLOW_READ = *
ALLOW_WRITE = {user}@*, condor@*
ALLOW_DAEMON = $(ALLOW_WRITE)
ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
NUM_CPUS = 4
MEMORY = 8192
RUNBENCHMARKS = false
SCHEDD_INTERVAL = 1
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
UPDATE_INTERVAL = 1
"""


def find(program):
    return shutil.which(program) or shutil.which(program, path=SBIN)


def find_htcondor():
    """HTCondor's condor_master: in the installation that HTCONDOR_RELEASE_DIR names, or on PATH."""
    release = os.environ.get("HTCONDOR_RELEASE_DIR")
    return shutil.which("condor_master", path=f"{release}/sbin") if release else find("condor_master")


@contextmanager
def slurm(folder, cpus=4, settings=""):
    """One node, with the partitions `main` and `closed`, in which jobs stay queued."""
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    key, conf = folder / "munge.key", folder / "slurm.conf"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    host = socket.gethostname().partition(".")[0]
    conf.write_text(
        SLURM_CONF.format(host=host, ports=_ports(2), folder=folder, cpus=cpus, settings=settings)
    )
    env = {"SLURM_CONF": str(conf)}
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack:
        munge = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(_daemon(folder, munge))
        _await(lambda: (folder / "munge.socket").exists(), folder)
        stack.enter_context(_daemon(folder, ["slurmctld", "-D"], env))
        stack.enter_context(_daemon(folder, ["slurmd", "-D", "-N", "node"], env))
        _await(lambda: _output(["sinfo", "-h", "-p", "main", "-o", "%T"], env) == "idle", folder)
        stack.callback(_await, lambda: not _output(["squeue", "-h"], env), folder)
        stack.callback(_output, ["scancel", "--partition=main"], env)
        stack.callback(_output, ["scancel", "--partition=closed"], env)
        yield env


@contextmanager
def sshd(folder, user):
    """Yields a file for `ssh -F`, by which every host name leads to this server."""
    folder.mkdir()
    Path("/run/sshd").mkdir(exist_ok=True)
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    shutil.chown(folder / "user_key", user)
    (port,) = _ports(1)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
    (folder / "sshd_config").write_text(SSHD_CONF.format(port=port, folder=folder))
    (folder / "ssh_config").write_text(SSH_CONF.format(port=port, folder=folder))
    with _daemon(folder, ["sshd", "-D", "-e", "-f", folder / "sshd_config"]):
        _await(lambda: "Server listening" in (folder / "sshd.log").read_text(), folder)
        yield folder / "ssh_config"


@contextmanager
def htcondor(folder, user):
    """A personal pool of that user's, since HTCondor runs no job of root's."""
    master = Path(find_htcondor()).resolve()
    for name in ("", "log", "spool", "execute", "run", "lock"):
        (folder / name).mkdir()
        shutil.chown(folder / name, user)
    conf = folder / "condor_config"
    conf.write_text(HTCONDOR_CONF.format(release=master.parents[1], folder=folder, user=user))
    env = {"CONDOR_CONFIG": str(conf), "PATH": f"{master.parents[1]}/bin:/usr/bin:/bin"}
    with _daemon(folder, [master, "-f"], env, user=user):
        _await(lambda: _output(["condor_status", "-schedd", "-af", "Name"], env, user=user), folder)
        yield env


@contextmanager
def _daemon(folder, command, env=None, **options):
    with open(folder / f"{Path(command[0]).name}.log", "w") as log:
        process = subprocess.Popen(
            [find(command[0]), *command[1:]],
            env=os.environ | (env or {}),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **options,
        )
    try:
        yield
    finally:
        process.terminate()
        process.wait(START_TIMEOUT_S)


def _output(command, env, **options):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, cwd="/", **options)
    return done.stdout.strip()


def _await(condition, folder):
    deadline = time.monotonic() + START_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            logs = "\n".join(path.read_text(errors="replace")[-2000:] for path in folder.glob("*.log"))
            raise TimeoutError(f"gave up on the engine in {folder}\n{logs}")
        time.sleep(0.1)


def _ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
