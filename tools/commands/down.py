"""Stop a pool. Its queue and history stay."""

from ...client.personal import PersonalPool
from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    parser = pool_parser("down", "Stop a pool. Running jobs go back to the queue, which `roost up` resumes.")
    pool = PersonalPool(parser.parse_args(arguments).dir)
    print(f"Stopped the pool in {pool.dir}." if pool.stop() else f"No pool is running in {pool.dir}.")
    return 0
