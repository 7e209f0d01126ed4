import pytest

from roost.classads import ClassAd
from roost.config import Config
from roost.daemons.execution.isolation import namespaces
from roost.daemons.execution.isolation.settings import IsolationSettings

NO_SHM = "MOUNT_PRIVATE_DEV_SHM = false\n"
FOLDERS = {
    "the default": ("", ("/dev/shm", "/tmp", "/var/tmp")),
    "none": (NO_SHM + 'MOUNT_UNDER_SCRATCH = ""', ()),
    "a plain list": (NO_SHM + "MOUNT_UNDER_SCRATCH = /var/tmp, /no/such/folder", ("/var/tmp",)),
    "one within another": (NO_SHM + "MOUNT_UNDER_SCRATCH = /var/tmp /var", ("/var",)),
    "an expression": (NO_SHM + 'MOUNT_UNDER_SCRATCH = TARGET.Small ? "/tmp" : ""', ("/tmp",)),
    "an undefined one": (NO_SHM + "MOUNT_UNDER_SCRATCH = TARGET.Missing", ("/tmp", "/var/tmp")),
}


@pytest.mark.parametrize(("settings", "expected"), FOLDERS.values(), ids=FOLDERS)
def test_which_folders_are_a_jobs_own(monkeypatch, settings, expected):
    monkeypatch.setattr(namespaces, "are_available", lambda: True)
    isolation = IsolationSettings(Config.from_text(f"SHARED_POOL = true\n{settings}"))
    assert isolation.private_folders(ClassAd(), ClassAd({"Small": True}), 0.0) == expected
