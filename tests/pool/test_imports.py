"""Importing is most of what a command costs, and of what an idle daemon weighs."""

import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

# Each name stands for a module and all below it.
SLOW_LIBRARIES = {
    *("aiomqtt", "argparse", "asyncio", "dataclasses", "datetime", "inspect", "json", "logging"),
    *("msgspec.inspect", "pathlib", "pcre2", "platform", "psutil", "rich", "shutil", "socket", "structlog"),
    *("subprocess", "tempfile", "threading", "typing_extensions", "urllib.parse", "zoneinfo"),
}
SLOW_PARTS = {
    *("roost.base.cgroups", "roost.classads.compiler", "roost.client.api", "roost.client.explain"),
    *("roost.daemons", "roost.matching", "roost.protocol.messages.served", "roost.transfer"),
}
OF_SUBMISSION = {"roost.jobs.submit", "roost.jobs.hold_codes"}
ALSO_NOT_LOADED = {
    "condor_submit job.sub": {"roost.jobs.hold_codes", "roost.jobs.events", "roost.tools.output"},
    "condor_wait job.log": {"msgspec", "roost.classads", "roost.config.macros", *OF_SUBMISSION},
    "condor_q": {"roost.classads.parser", "roost.jobs.events", *OF_SUBMISSION},
    "condor_status": OF_SUBMISSION,
    "condor_history": {"roost.classads.parser", *OF_SUBMISSION},
    "condor_submit job.sub -append hold=true": set(),
    "condor_rm 2": {"roost.classads.parser", *OF_SUBMISSION},
    "condor_submit_dag job.dag": {"roost.dagman.core"},
}
ROOT = Path(__file__).parents[2]


@pytest.fixture
def modules_of(pool, tmp_path):
    """Run a command and give what it loads. It runs without `site`, as an editable install loads pathlib."""
    (tmp_path / "roost").symlink_to(ROOT)
    env = {"PYTHONPATH": f"{tmp_path}:{sysconfig.get_path('purelib')}"}

    def run(name, *arguments):
        script = f"from roost.tools.launcher import {name}; raise SystemExit({name}())"
        trace = pool.run(sys.executable, "-S", "-X", "importtime", "-c", script, *arguments, env=env).stderr
        return {line.rpartition("|")[2].strip() for line in trace.splitlines()}

    return run


def within(modules, packages):
    return {name for name in modules for package in packages if f"{name}.".startswith(f"{package}.")}


def test_everyday_commands_load_nothing_slow(pool, modules_of):
    pool.write("job.sub", "executable = /bin/true\nlog = job.log\nqueue\n")
    pool.write("job.dag", "JOB only job.sub\n")
    for command, unwanted in ALSO_NOT_LOADED.items():
        modules = modules_of(*command.split())
        assert "roost.tools.launcher" in modules
        assert not within(modules, SLOW_LIBRARIES | SLOW_PARTS | unwanted), command
    pool.run("condor_wait", "job.dag.dagman.log")


def test_dagman_starts_with_nothing_slow_but_threads(modules_of):
    modules = modules_of("condor_dagman", "-version")
    assert "roost.dagman.core" in modules
    assert not within(modules, (SLOW_LIBRARIES | SLOW_PARTS) - {"threading"})


def test_the_master_loads_no_library_that_a_personal_pool_does_not_use():
    script = """if True:
        import sys
        from roost.daemons.master import preload

        preload.load_shared()
        preload.load_broker()
        import roost.daemons.collector.main, roost.daemons.negotiator.main
        import roost.daemons.schedd.main, roost.daemons.startd.main
        print(*sys.modules)
        from websockets.asyncio.server import ServerConnection
        assert ServerConnection.recv, "A later import must find the real module."
    """
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "amqtt.broker" in modules
    assert not within(modules, {"aiohttp", "cryptography", "psutil", "rich", "urllib3", "websockets"})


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
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    names = [
        ".".join(["roost", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")
        for folder in packages.values()
        for path in sorted((ROOT / folder).rglob("*.py"))
        if path.parent.name != "shims"  # These are top-level modules whose job is to stand in for others.
    ]
    assert "roost.tools.launcher" in names
    # The tools go first, since `defer` spares a module that is already imported.
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING, "roost.tools.launcher", *names], check=True)


def test_every_script_starts_through_the_launcher():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["scripts"] == {name: f"roost.tools.launcher:{name}" for name in project["scripts"]}
