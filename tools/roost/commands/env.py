"""Print the shell command that selects a pool: eval "$(roost env --dir DIR)"."""

import argparse
import os

from roost.base.errors import UserError
from roost.client.admin.personal_pool import PersonalPool

from ._pool import export_line, pool_parser


def run(arguments: list[str]) -> int:
    pool = PersonalPool(make_parser().parse_args(arguments).dir)
    if not os.path.exists(pool.config_path):
        raise UserError(
            f"There is no pool in {pool.dir}.", hint=f"Make one with `roost up --dir {pool.dir}`."
        )
    print(export_line(pool))
    return 0


def make_parser() -> argparse.ArgumentParser:
    return pool_parser("env", 'Print the shell command that selects a pool. Run it as eval "$(roost env)".')
