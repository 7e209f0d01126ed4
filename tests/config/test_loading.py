import subprocess
import sys

import pytest

from roost.base.errors import UserError
from roost.config import load
from roost.config.node_files import NodeFile, nodes_of
from roost.config.settings import pool


@pytest.fixture
def files(tmp_path):
    def write(**texts):
        for name, text in texts.items():
            path = tmp_path / name.replace("__", "/")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return tmp_path / "main"

    return write


def test_the_order_of_sources(files, monkeypatch):
    monkeypatch.setenv("_condor_x", "$(X) env")
    main = files(
        main="LOCAL_CONFIG_FILE = one\nLOCAL_CONFIG_DIR = d\ninclude : sub/first\nX = $(X) main",
        sub__first="include : second",
        sub__second="X = included",
        d__9="X = $(X) 9",
        d__10="X = $(X) 10",
        one="X = $(X) one\nLOCAL_CONFIG_FILE = one two",
        two="X = $(X) two",
        node="X = $(X) $(HOSTNAME)",
        **{"d__9~": "X = backup"},
    )
    node = NodeFile("ash.example", str(main.with_name("node")))
    assert load(main, node=node).text("X") == "included main 10 9 one two ash env"


def test_a_file_that_includes_itself_is_refused(files):
    with pytest.raises(UserError, match="includes itself"):
        load(files(main="include : main"))


def test_a_missing_local_file_is_refused_unless_optional(files):
    with pytest.raises(UserError, match=r"main:1: cannot read absent"):
        load(files(main="LOCAL_CONFIG_FILE = absent"))
    assert load(files(main="LOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = no\nX = 1")).text("X")


def test_a_cached_command_runs_once(files, tmp_path):
    line = f"include command into {tmp_path}/cache : echo X = "
    assert [load(files(main=line + value)).text("X") for value in "12"] == ["1", "1"]


def test_only_the_default_pool_may_have_no_file(tmp_path, monkeypatch):
    monkeypatch.delenv("CONDOR_CONFIG", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert load()[pool.LOG] == f"{tmp_path}/roost/pool/log"
    monkeypatch.setenv("CONDOR_CONFIG", f"{tmp_path}/absent")
    with pytest.raises(UserError, match="CONDOR_CONFIG: cannot read"):
        load()
    with pytest.raises(UserError, match=f"roost up --dir {tmp_path}"):
        load(tmp_path / "condor_config")


def test_nodes_are_the_conf_files_or_else_the_machine(files):
    main = files(main="NETWORK_HOSTNAME = here")
    assert nodes_of(load(main)) == [NodeFile("here")]
    files(**{"nodes__b.conf": "", "nodes__a.conf": "", "nodes__a.conf~": "", "nodes__notes": ""})
    assert [node.host for node in nodes_of(load(main))] == ["a", "b"]
    files(**{"nodes__a copy.conf": ""})
    with pytest.raises(UserError, match="cannot be the name of a node"):
        nodes_of(load(main))


def test_finding_a_pool_imports_little(files):
    code = (
        "import sys; from roost.config import load, pool_paths;"
        "pool_paths.socket_path(load(sys.argv[1]), 'schedd'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, files(main="X = 1")], text=True).split()
    assert not {"roost.config.settings.startd", "roost.config.templates"} & set(modules)
