"""Importing is most of what a command costs, and of what an idle daemon weighs."""

import subprocess
import sys

HEAVY = {"asyncio", "aiomqtt", "structlog", "rich", "inspect", "logging", "argparse", "dataclasses"}
HEAVY |= {"platform", "msgspec.inspect"}
COMMANDS = [
    ["condor_submit", "job.sub"],
    ["condor_wait", "job.log"],
    ["condor_q"],
    ["condor_status"],
    ["condor_history"],
    ["condor_rm", "-all"],
]


def imported(trace):
    return {line.rpartition("|")[2].strip() for line in trace.splitlines()}


def test_everyday_commands_import_no_heavy_library(pool):
    pool.write("job.sub", "executable = /bin/true\nlog = job.log\nqueue\n")
    for command in COMMANDS:
        modules = imported(pool.run(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}, check=False).stderr)
        assert "roost.tools" in modules
        assert not modules & HEAVY, command


def test_a_deferred_module_is_loaded_by_its_first_use():
    script = """if True:
        import sys, urllib
        from roost.config.imports import defer, withheld

        defer("urllib.request", known=1)
        import urllib.request
        from urllib.request import known
        assert "http.client" not in sys.modules
        assert urllib.request.Request is sys.modules["urllib.request"].Request
        assert "http.client" in sys.modules
        with withheld("csv"):
            try:
                import csv
            except ImportError:
                print("absent")
        import csv
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "absent\n"
