"""Commands that only plan a container job need no runtime."""

import json


def test_a_container_job_is_checked_and_simulated_with_no_runtime(start_pool):
    pool = start_pool("SINGULARITY =\nDOCKER =")
    pool.write("job.sub", "universe = docker\ndocker_image = tools\n+SimulatedRuntime = 60\nqueue 3\n")
    assert 'DockerImage="tools"' in pool.out("condor_submit", "-dry-run", "-", "job.sub").replace(" ", "")
    assert "Install Docker" in pool.out("roost", "check", "--config", pool.folder, "job.sub")
    urls = "transfer_input_files = osdf:///a, own:///b\ntransfer_plugins = own = /bin/true\n"
    pool.write("job.sub", f"{urls}should_transfer_files = YES\n{pool.read('job.sub')}")
    figures = json.loads(pool.out("roost", "simulate", "--config", pool.folder, "--json", "job.sub"))
    assert figures["completed"] == 3
