"""A Linux guest with only cgroup v2, under qemu's software emulation. It can read this machine's files.

`.ci/install-vm` installs what it needs. It has no network.
"""

import shlex
import shutil
import subprocess
import time
from pathlib import Path

from prerequisites import need

KERNEL = Path("/opt/roost-test-kernel")
VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
MODULES = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci fuse virtiofs"
TIMEOUT_S = 400

# The command runs as a systemd service with Delegate=yes would: in a cgroup of its own, below the root.
INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module.ko; done
/busybox mkdir /host
/busybox mount -t virtiofs -o ro host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs devtmpfs /host/dev
/busybox mount -t tmpfs tmpfs /host/run
/busybox mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
echo +memory +pids +cpu >/host/sys/fs/cgroup/cgroup.subtree_control
/busybox mkdir /host/sys/fs/cgroup/service
echo 0 >/host/sys/fs/cgroup/service/cgroup.procs
PATH=/usr/bin:/bin TMPDIR=/run /busybox chroot /host /bin/sh -c {command}
echo "exit status $?"
/busybox poweroff -f
"""


def run_in_guest(script, folder):
    """Run a shell script as root, and return the console's text, which ends with "exit status N"."""
    need(KERNEL.is_dir() and Path(VIRTIOFSD).exists(), "what .ci/install-vm installs")
    socket = folder / "fs.sock"
    share = [VIRTIOFSD, f"--socket-path={socket}", "-o", "source=/,sandbox=chroot,cache=always"]
    qemu = [
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nodefaults", "-no-reboot"),
        *("-display", "none", "-serial", "stdio", "-append", "console=ttyS0 loglevel=1 panic=-1"),
        *("-kernel", next(KERNEL.glob("boot/vmlinuz-*")), "-initrd", _initramfs(script, folder)),
        *("-object", "memory-backend-memfd,id=ram,size=768M,share=on", "-numa", "node,memdev=ram"),
        *("-chardev", f"socket,id=fs,path={socket}", "-device", "vhost-user-fs-pci,chardev=fs,tag=host"),
    ]
    with subprocess.Popen(share, stderr=subprocess.DEVNULL) as server:
        try:
            while not socket.exists():
                assert server.poll() is None, "virtiofsd did not start"
                time.sleep(0.01)
            done = subprocess.run(
                qemu, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=TIMEOUT_S
            )
        finally:
            server.kill()
    return done.stdout + done.stderr


def _initramfs(script, folder):
    (root := folder / "initramfs").mkdir()
    shutil.copy(shutil.which("busybox"), root)
    for module in MODULES.split():
        shutil.copy(next(KERNEL.rglob(f"{module}.ko")), root)
    (root / "init").write_text(INIT.format(modules=MODULES, command=shlex.quote(script)))
    (root / "init").chmod(0o755)
    subprocess.run("ls | cpio --quiet -o -H newc >../initrd", shell=True, cwd=root, check=True)
    return folder / "initrd"
