import os

import pytest

from roost.jobs.dag.detection import is_dag_file

TEXTS = {
    "JOB A a.sub": True,
    "# executable = x\n\n  job\tA a.sub": True,
    "SUBMIT_DESCRIPTION d {\nexecutable = x\nqueue\n}\nJOB A d": True,
    "JOB A {\nexecutable = x\nqueue 2\n}": True,
    "SET_JOB_ATTR A = 1\nJOB A a.sub": True,
    'VARS A x="1"\nJOB A a.sub': True,
    "INCLUDE nodes.txt": True,
    "INCLUDE command.dag": True,
    "Splice S inner": True,
    "JBO A a.sub\nPARENT A CHILD B": True,
    "JOB\\\n A a.sub": True,
    "executable = x\nqueue": False,
    "# JOB A a.sub\njob = 1\nqueue": False,
    "priority = 5": False,
    "env\t= A=1": False,
    "script @=end\nenv sh\n@end": False,
    "+Job = 1": False,
    "include : common.sub\nqueue": False,
    "include ifexist : common.sub": False,
    "include command : make-it": False,
    "use template : job": False,
    "queue a, b from (\nJOB A\n)": False,
}
SAVED = {
    "plain": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "pasted": lambda text: text.replace(" ", "\u00a0"),
}


@pytest.mark.parametrize(("text", "expected"), TEXTS.items())
def test_the_content_decides(tmp_path, text, expected):
    for name in ("work", "work.dag", "work.sub"):
        for how, save in SAVED.items():
            (tmp_path / name).write_bytes(save(text).encode())
            assert is_dag_file(str(tmp_path / name)) is expected, (name, how)


@pytest.mark.parametrize("make", [lambda path: path.write_text("# Empty\n"), os.mkfifo, lambda _: None])
def test_the_name_decides_where_the_content_cannot(tmp_path, make):
    for name, expected in {"work.DAG": True, "work.sub": False}.items():
        make(tmp_path / name)
        assert is_dag_file(str(tmp_path / name)) is expected
