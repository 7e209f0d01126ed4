"""Stop a pool. Its queue and history stay."""

import argparse

from roost.client.admin.personal_pool import PersonalPool

from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    pool = PersonalPool(make_parser().parse_args(arguments).dir)
    print(f"Stopped the pool in {pool.dir}." if pool.stop() else f"No pool is running in {pool.dir}.")
    return 0


def make_parser() -> argparse.ArgumentParser:
    return pool_parser("down", "Stop a pool. Running jobs go back to the queue, which `roost up` resumes.")
