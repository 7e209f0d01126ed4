"""Which of the node's paths a container is given."""

import asyncio

import pytest

from roost.classads import ClassAd
from roost.daemons.execution.runtimes.containers import ContainerRun
from roost.daemons.execution.runtimes.interface import RunRequest
from roost.daemons.execution.spawning import Launch


@pytest.mark.parametrize(("transfers", "outside"), [(True, []), (False, ["/opt/tool"])])
def test_a_job_with_file_transfer_gets_only_its_sandbox(tmp_path, transfers, outside):
    """An expression in TransferExecutable may be false when the paths are chosen, and true afterwards."""
    job, sandbox = ClassAd({"Cmd": "/opt/tool", "TransferExecutable": True}), str(tmp_path / "sandbox")
    launch = Launch(["/opt/tool"], {}, sandbox)
    run = ContainerRun(
        None, RunRequest("s", job, ClassAd(), 0, sandbox, transfers, launch, [], None, None, None)
    )
    asyncio.run(run.prepare())
    assert list(run.mounts) == [sandbox, *outside]
