"""`roost check` gives the verdict that a real pool gives, and `roost run` gives its advice."""

import json

import pytest

SH = "#!/bin/sh\n"
PROGRAMS = {
    "sound": (SH, 0o755),
    "no-run-bit": (SH, 0o644),
    "no-shebang": ("true\n", 0o755),
    "no-interpreter": ("#!/no/such/sh\n", 0o755),
    "crlf": ("#!/bin/sh\r\n", 0o755),
    "empty": ("", 0o755),
}
NAMES = [*PROGRAMS, "folder", "missing"]
WAYS = {
    "in-place": "executable = {name}",
    "sandbox": "executable = {name}\nshould_transfer_files = YES",
    "not-sent": "executable = {work}/{name}\nshould_transfer_files = YES\ntransfer_executable = false",
    "local": "executable = {name}\nuniverse = local",
}


@pytest.fixture(scope="module")
def pool(start_module_pool):
    pool = start_module_pool("DAGMAN_MAX_SUBMIT_ATTEMPTS = 1")
    for name, (text, mode) in PROGRAMS.items():
        (pool.work / name).write_bytes(text.encode())
        (pool.work / name).chmod(mode)
    (pool.work / "folder").mkdir()
    return pool


def dag_lines(way, name, work):
    if way in WAYS:
        return f"JOB {name} {{\n{WAYS[way].format(name=name, work=work)}\n}}\n"
    return f"JOB {name} {{\nexecutable = sound\n}}\nSCRIPT {way} {name} {name}\n"


@pytest.mark.parametrize("is_late", [False, True], ids=["first", "after-a-parent"])
@pytest.mark.parametrize("way", [*WAYS, "PRE", "POST"])
def test_check_fails_the_nodes_that_the_pool_fails(pool, way, is_late):
    # An earlier step may write a missing program, so that is only noted.
    names = [name for name in NAMES if name != "missing" or not (is_late or way == "POST")]
    lines = [dag_lines(way, name, pool.work) for name in names]
    lines += [f"JOB top {{\nexecutable = sound\n}}\nPARENT top CHILD {' '.join(names)}\n"] * is_late
    dag = f"{way}-{is_late}.dag"
    pool.write(dag, "".join(lines) + f"NODE_STATUS_FILE {dag}.status\n")
    findings = json.loads(pool.out("roost", "check", dag, "--json", check=False))["findings"]
    blamed = {f["text"].partition(":")[0].removeprefix("Node ") for f in findings if f["fatal"]}

    pool.run("condor_submit_dag", dag)

    def has_ended():
        pool.run("condor_rm", "-constraint", "JobStatus == 5", check=False)
        return not pool.out("condor_q", "-af", "ClusterId")

    pool.wait_for(has_ended, "the DAG")
    rescue = pool.read(f"{dag}.rescue001").splitlines()
    done = {line.split()[1] for line in rescue if line.startswith("DONE")}
    assert "sound" in done
    assert blamed == set(names) - done


FOLDERS = {
    "log": ("log = {new}/a/log", False, False),
    "log-below-a-file": ("log = sound/a/log", True, True),
    "output": ("output = {new}/out", True, False),
    "output-below-a-file": ("output = sound/a/out", True, True),
    "output-elsewhere": ("error = {work}-{new}/err", True, True),
}


@pytest.mark.parametrize("transfer", ["NO", "YES"])
@pytest.mark.parametrize("case", FOLDERS)
def test_check_blames_a_missing_folder_only_if_it_holds_the_job(pool, case, transfer):
    line, held_in_place, held_in_a_sandbox = FOLDERS[case]
    is_held = held_in_a_sandbox if transfer == "YES" else held_in_place
    line = line.format(new=f"{case}-{transfer}", work=pool.work)
    description = f"executable = sound\nshould_transfer_files = {transfer}\n{line}\nqueue\n"
    pool.write("folder.sub", description)
    findings = json.loads(pool.out("roost", "check", "folder.sub", "--json", check=False))["findings"]
    assert [finding["kind"] for finding in findings if finding["fatal"]] == ["missing_folder"] * is_held

    if case == "log-below-a-file":  # A log holds only a job that has not started by the first write.
        description = "requirements = false\n" + description
    cluster = pool.submit(description)
    pool.wait_for(lambda: pool.query(cluster, "JobStatus") == ("5" if is_held else ""), "the job")
    pool.run("condor_rm", cluster, check=False)


def test_run_advises_of_an_input_and_not_of_an_output_and_the_advice_works(start_pool):
    desk = start_pool(up=False)
    for name in ("data/in.txt", "copy.txt"):
        desk.write(name, name)
    desk.write("copy", '#!/bin/sh\nexec cp "$@"\n')
    description = "executable = copy\narguments = data/in.txt copy.txt\n"
    desk.write("x.sub", description + "queue\n")
    shown = desk.out("roost", "run", "x.sub").splitlines()
    (fix,) = (line.removeprefix("  Fix: ") for line in shown if "Fix:" in line)
    assert fix == "transfer_input_files = data/in.txt and preserve_relative_paths = true"

    description += "should_transfer_files = YES\n"
    desk.write("x.sub", description + "queue\n")
    assert desk.run("roost", "run", "x.sub", check=False).returncode == 1
    desk.write("x.sub", description + fix.replace(" and ", "\n") + "\nqueue\n")
    assert "Fix:" not in desk.out("roost", "run", "x.sub")
