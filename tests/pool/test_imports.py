"""Importing is most of what a command costs, and of what an idle daemon weighs."""

import subprocess
import sys
import tomllib
from pathlib import Path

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
        from roost.base.deferred_imports import defer, withheld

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


IMPORT_EVERYTHING = """if True:
    import gc, importlib, os, pathlib, signal, sys, threading

    def state():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        hooks = sys.excepthook, sys.stdout, sys.stderr, sys.path[:], sys.getrecursionlimit()
        own = gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), threading.active_count()
        return handlers, hooks, own, dict(os.environ), os.getcwd()

    before, known = state(), dict(sys.modules)
    for name in sys.argv[1:]:
        importlib.import_module(name)
        assert state() == before, name
        for key, module in sys.modules.items():
            assert known.setdefault(key, module) is module, (name, key)
            assert module is not None and not type(module).__module__.startswith("roost"), (name, key)
    import platform
    assert platform.python_version
"""


def test_importing_any_module_leaves_the_process_as_it_was():
    root = Path(__file__).parents[2]
    packages = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    names = [
        ".".join(["roost", *path.relative_to(root).with_suffix("").parts]).removesuffix(".__init__")
        for folder in packages.values()
        for path in sorted((root / folder).rglob("*.py"))
        if path.parent.name != "shims"  # These are top-level modules whose job is to stand in for others.
    ]
    assert "roost.tools.launcher" in names
    # The tools go first, since `defer` spares a module that is already imported.
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING, "roost.tools.launcher", *names], check=True)


def test_every_script_starts_through_the_launcher():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["scripts"] == {name: f"roost.tools.launcher:{name}" for name in project["scripts"]}
