"""The provisioner's process."""

import random
import re
from collections.abc import Callable
from os import getuid

import structlog

from roost.base.errors import UserError, describe
from roost.config import Config
from roost.config.broker_url import is_address
from roost.config.pool_paths import PROVISIONER
from roost.config.settings import grow, pool
from roost.protocol.addresses import Role, account_name, address, user_address
from roost.protocol.core import Action, Core, Event, Received, Reconfigured
from roost.protocol.messages.grow import QuerySources
from roost.protocol.transport.bus import steady_time

from ..common.shell import Shell
from ..startd.effects import MachineFacts
from ..startd.node.hardware import gather_facts
from .commands import Commands
from .core import Provisioner
from .effects import Cancel, CommandEnded, List, Replanned, Save, Submit
from .engines import invalid
from .gateway import LOOPBACK, Gateway
from .node_script import node_script, node_spec
from .plan import make_plan
from .sources import read_sources
from .store import Allocation, load_records, save_records

TUNNEL_PORTS = range(20000, 32768)
"""Below the ports that Linux hands out itself. If one is taken, the allocation fails and is replaced."""

log = structlog.get_logger()


def check(config: Config) -> None:
    make_plan(config, read_sources(config), MachineFacts())
    config[grow.GROW_PORT]
    if not (is_address(host := config[grow.GROW_HOST]) or re.fullmatch(r"[\w.-]+", host, re.ASCII)):
        raise invalid(config, grow.GROW_HOST, f"'{host}' is not a host", "a name or an address, with no port")


def main(load: Callable[[], Config]) -> None:
    config = load()
    # It asks the other daemons as a tool of the pool's owner does.
    own = user_address(account_name(getuid()), config[pool.FULL_HOSTNAME], PROVISIONER)
    _ProvisionerShell(load, config, PROVISIONER, own).run()


class _ProvisionerShell(Shell):
    def start(self) -> Core:
        self._facts = gather_facts(
            Config.from_text("STARTD_DETECT_GPUS = false\nEXECUTE = $ENV(TMPDIR:/tmp)")
        )
        self._commands = Commands(self.state_dir)
        self._gateway = Gateway(self.config, self.state_dir)
        records = load_records(self.state_dir)
        if any(not each.source.engine.uses("tunnel") for each in records.live()):
            self.spawn(self._listen_again())
        plan = make_plan(self.config, read_sources(self.config), self._facts)
        return Provisioner(plan, records, address(Role.SCHEDD, self.config[pool.SCHEDD_NAME]), steady_time())

    def check(self, config: Config) -> None:
        check(config)

    def intercept(self, event: Received) -> bool:
        if isinstance(event.message, QuerySources) and event.message.reconfigure:
            self.reconfigure()
        return False

    def post(self, event: Event) -> None:
        if isinstance(event, Reconfigured):
            event = Replanned(make_plan(event.config, read_sources(event.config), self._facts))
        super().post(event)

    def perform(self, action: Action) -> None:
        if isinstance(action, Save):
            save_records(self.state_dir, action.records)
            live = [each.name for each in action.records.live()]
            self._gateway.admit_only(live, action.records.prefix)
            self._commands.tidy(live)
        else:
            assert isinstance(action, Submit | List | Cancel)
            self.spawn(self._run(action))

    async def _listen_again(self) -> None:
        try:
            await self._gateway.listen(for_tunnels=False)
        except UserError as error:
            log.error("the nodes cannot reach the pool", problem=str(error))

    async def _run(self, action: Submit | List | Cancel) -> None:
        answer = CommandEnded(action.engine)
        try:
            if isinstance(action, Submit):
                await self._submit(action.allocation)
            elif isinstance(action, Cancel):
                await self._commands.cancel(action.engine, action.ids)
            else:
                answer.listed = await self._commands.list(action.engine)
                gone = set(action.expected).difference(row.name for row in answer.listed)
                answer.last_words = {name: self._commands.last_words(name) for name in gone}
        except (UserError, OSError) as error:
            answer.problem = (
                describe(error) if isinstance(error, OSError) else f"{error.problem} {error.hint}".strip()
            )
            log.warning("an engine's command failed", engine=answer.engine.name, problem=answer.problem)
        self.post(answer)

    async def _submit(self, allocation: Allocation) -> None:
        source, tunnel = allocation.source, ""
        endpoint = await self._gateway.listen(for_tunnels=source.engine.uses("tunnel"))
        if source.engine.uses("tunnel"):
            far_port = random.choice(TUNNEL_PORTS)
            tunnel = f"{LOOPBACK}:{far_port}:{LOOPBACK}:{endpoint.port}"
            endpoint = endpoint._replace(port=far_port)
        spec = node_spec(self.config, source, allocation.name)
        spec.broker_url, spec.certificate = str(endpoint), self._gateway.certificate
        spec.secret = self._gateway.secret_of(allocation.name)
        await self._commands.submit(allocation, node_script(source, spec), tunnel)
