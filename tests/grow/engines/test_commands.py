"""Running an engine's commands, on the loop that the daemons use."""

import uvloop

from roost.daemons.provisioner.commands import Commands
from roost.daemons.provisioner.engines import Engine, Listed


class LateCommands(Commands):
    """Each command has ended before it is given its input, as on a busy machine."""

    async def _start(self, *arguments):
        process = await super()._start(*arguments)
        await process.wait()
        return process


def test_a_command_that_ends_at_once_gives_its_answer(tmp_path):
    engine = Engine("quick", ("true",), state=("echo", "node-1 7 waiting"))
    assert uvloop.run(LateCommands(str(tmp_path)).list(engine)) == [Listed("node-1", "7", "waiting")]
