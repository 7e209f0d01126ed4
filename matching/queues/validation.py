"""Checks across the queues' settings: names, misspellings and routes. Each raises UserError."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from roost.base.errors import UserError
from roost.base.spelling import nearest
from roost.config import Config
from roost.config.settings import queues as settings
from roost.config.settings import section

from .queue import NamedQueue, invalid_setting

MAX_QUEUES = 256

_PREFIX = "QUEUE_<name>_"
_SUFFIXES = [row.name.removeprefix(_PREFIX) for row in section("queues").values() if _PREFIX in row.name]
_FOR_ROUTING_QUEUES = ("ROUTE_TO", "DIRECT", "ALLOW_USERS", "DENY_USERS", "ALLOW_HOSTS", "DENY_HOSTS")
_HTCONDORS_OWN = ("QUEUE_SUPER_USER", "QUEUE_ALL_USERS_TRUSTED", "QUEUE_CLEAN_INTERVAL")


def check_names(config: Config) -> None:
    names = config[settings.QUEUES]
    if len(names) > MAX_QUEUES:
        raise invalid_setting(config, settings.QUEUES, f"there may be at most {MAX_QUEUES} queues")
    for name in names:
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise invalid_setting(config, settings.QUEUES, f"{name} is not a name", "letters, digits and _")


def check_spellings(config: Config, queues: Mapping[str, NamedQueue]) -> None:
    """A misspelt access list would leave its queue open to all. Settings of a retired queue may stay."""
    values = " ".join(definition.value for definition in config.definitions.values())
    macros = set(re.findall(r"\((\w+)", values.upper()))
    for name in config.names():
        upper = name.upper()
        if not upper.startswith("QUEUE_") or upper.startswith(_HTCONDORS_OWN) or upper in macros:
            continue
        if (meant := _intended_setting(upper.removeprefix("QUEUE_"), queues)) and meant.upper() != upper:
            hint = (
                f"Did you mean {meant}?" if nearest(name, [meant]) else "docs/reference/queues.md lists them."
            )
            raise UserError(f"{config.where(name)}: {name} is no queue's setting.", hint=hint)


def _intended_setting(name: str, queues: Mapping[str, NamedQueue]) -> str | None:
    for suffix in _SUFFIXES:
        if name.endswith(f"_{suffix}"):
            close = get_close_matches(name.removesuffix(f"_{suffix}").lower(), queues, 1, 0.75)
            return f"QUEUE_{queues[close[0]].name}_{suffix}" if close else None
    for key in sorted(queues, key=len, reverse=True):
        if name.startswith(prefix := f"{key.upper()}_"):
            return (
                f"QUEUE_{queues[key].name}_{get_close_matches(name.removeprefix(prefix), _SUFFIXES, 1, 0)[0]}"
            )
    return None


def check_routes(config: Config, queues: Mapping[str, NamedQueue]) -> None:
    routes = {key: [name.lower() for name in queue.routes_to] for key, queue in queues.items()}
    for queue in queues.values():
        for name in queue.routes_to:
            if name.lower() not in queues:
                raise invalid_setting(
                    config, settings.ROUTE_TO.named(queue.name), f"QUEUES does not have {name}"
                )
        for suffix in _SUFFIXES if queue.routes_to else ():
            if suffix not in _FOR_ROUTING_QUEUES and config.text(name := f"QUEUE_{queue.name}_{suffix}"):
                raise UserError(
                    f"{config.where(name)}: {name} would have no effect, as no job stays in a routing queue.",
                    hint=f"Set it for {' or '.join(queue.routes_to)}.",
                )
    try:
        TopologicalSorter(routes).prepare()
    except CycleError as error:
        circle = [queues[key].name for key in reversed(error.args[1])]
        cause = f"jobs would go round {' -> '.join(circle)}"
        raise invalid_setting(config, settings.ROUTE_TO.named(circle[0]), cause) from None
