import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from prerequisites import need
from virtual_machine import TIMEOUT_S, run_in_guest


@pytest.mark.timeout(TIMEOUT_S + 20)
def test_the_tests_of_cgroups_pass_on_a_kernel_with_only_version_2(tmp_path):
    need(os.geteuid() == 0, "root, to share its files with a guest")
    tests = Path(__file__).with_name("test_cgroups.py")
    options = "-q --tb=short --color=no --noconftest -p no:cacheprovider -p pytest_asyncio.plugin -W ignore"
    command = shlex.join([sys.executable, "-m", "pytest", str(tests)])
    console = run_in_guest(
        f"CI=true PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command} "
        f"{options} && cat /proc/self/cgroup && find /sys/fs/cgroup -mindepth 1 -type d",
        tmp_path,
    )
    # The daemon's cgroup is as it was found.
    assert re.search(r"\d+ passed in .*\n0::/service\n/sys/fs/cgroup/service\nexit status 0", console), (
        console
    )
