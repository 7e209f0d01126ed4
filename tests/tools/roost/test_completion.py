"""Real shells complete `roost` commands with the scripts that `roost completion` prints."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

PROGRAMS = {
    "bash": """
        eval "$(cat ../bash)"
        read -ra COMP_WORDS <<<"$LINE"
        [[ $LINE == *" " ]] && COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        function=$(complete -p roost | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        "$function" roost "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": "source ../fish; complete --do-complete $LINE | cut -f1",
}
CASES = {
    "roost s": {"simulate", "status", "submit"},
    "roost up --fo": {"--foreground"},
    "roost node st": {"start", "stop"},
    "roost node add --fil": {"--file"},
    "roost queues pa": {"pause"},
    "roost completion ": {"bash", "zsh", "fish"},
    "roost check job": {"job.sub", "jobs"},
    "roost up --config job": {"jobs"},
    "roost simulate --report job.": {"job.sub"},
}


def installed(shell):
    return pytest.param(shell, marks=pytest.mark.skipif(not shutil.which(shell), reason=f"needs {shell}"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A working folder. Its parent holds each shell's script."""
    root = tmp_path_factory.mktemp("completion")
    (root / "work/jobs").mkdir(parents=True)
    (root / "work/job.sub").touch()
    for shell in ("bash", "zsh", "fish"):
        command = [os.path.join(sysconfig.get_path("scripts"), "roost"), "completion", shell]
        (root / shell).write_bytes(subprocess.check_output(command))
    return root / "work"


def run_in(shell, program, folder, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), **variables}
    return subprocess.check_output([shell, "-c", program], cwd=folder, env=environment, text=True)


@pytest.mark.parametrize("shell", ["bash", installed("fish")])
@pytest.mark.parametrize(("line", "offered"), CASES.items(), ids=CASES)
def test_what_is_offered(folder, shell, line, offered):
    words = run_in(shell, PROGRAMS[shell], folder, LINE=line).split()
    assert {word.rstrip("/") for word in words} == offered


@pytest.mark.parametrize("shell", [installed("zsh")])
def test_zsh_completes_at_its_prompt(folder, shell):
    program = """
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell 'autoload compinit; compinit -u; eval "$(cat ../zsh)"; roost() { echo "<$*>"; }'
        zpty -w shell $'roost no\\t ad\\t; roost ch\\t job.\\t'
        zpty -w shell exit
        zpty -r shell
    """
    screen = run_in(shell, program, folder, TERM="vt100")
    assert "<node add>" in screen
    assert "<check job.sub>" in screen


def test_other_commands_do_not_import_the_library():
    script = "import sys, roost.tools.roost.cli as cli; cli.run(['--help']); sys.exit('shtab' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
