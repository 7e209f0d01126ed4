import pytest

from roost.tools.condor.condor_config_val import run


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    (tmp_path / "f").write_text("Width = 2\nArea = $(Width) * 3\nSCHEDD.Width = 5\nBlank =\n")
    (tmp_path / "nodes").mkdir()
    (tmp_path / "nodes" / "oak.conf").write_text("Width = 7\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONDOR_CONFIG", "f")
    return lambda line: (run(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("area width", "2 * 3\n2\n"),
        ("-raw area", "$(Width) * 3\n"),
        ("-eval area", "6\n"),
        ("-schedd area", "5 * 3\n"),
        ("-startd -name slot1@oak area", "7 * 3\n"),
        ("-macro <$(Width)>", "<2>\n"),
        ("-v area", "Area = 2 * 3\n # at: f, line 2\n # raw: Area = $(Width) * 3\n\n"),
        ("-config", "\tf\n"),
        ("use role:submit", "use ROLE:Submit is\nDAEMON_LIST = $(DAEMON_LIST) SCHEDD\n"),
    ],
)
def test_output(ask, line, printed):
    assert ask(line)[:2] == (0, printed)


def test_unknown_and_empty_names_fail_without_hiding_the_rest(ask):
    assert ask("nope width blank") == (1, "2\n", "Not defined: NOPE\nNot defined: Blank\n")


def test_dump_has_defaults_and_all_prefixes(ask):
    lines = [line for line in ask("-dump width ^hour$")[1].splitlines() if " = " in line]
    assert lines == ["SCHEDD.Width = 5", "Width = 2", "HOUR = 3600"]


def test_a_written_summary_reads_back(ask):
    ask("-writeconfig copy")
    assert ask("-root-config copy -schedd area")[1] == "5 * 3\n"


def test_a_written_configuration_keeps_bytes_that_are_not_utf8(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("_CONDOR_Place", "caf\udce9")
    assert ask("-writeconfig out")[0] == 0
    assert b"Place = caf\xe9\n" in (tmp_path / "out").read_bytes()
