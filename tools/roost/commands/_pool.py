"""What the commands that act on a pool's processes share."""

import argparse
import os
import shlex
from collections.abc import Sequence

from roost.base.errors import UserError
from roost.client.admin.personal_pool import PersonalPool
from roost.config.loading import default_path
from roost.config.settings import pool as settings

from ...common.entry import warn

CENTRAL_DIR_HELP = "the pool's folder (default: the pool that CONDOR_CONFIG selects, or else /var/lib/roost)"


def pool_parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"roost {name}", description=description)
    add_dir_option(parser)
    return parser


def add_dir_option(parser: argparse.ArgumentParser, default: object = None) -> None:
    parser.add_argument(
        "--dir",
        default=default,
        help="the pool's folder (default: the pool that CONDOR_CONFIG selects, or else your default pool)",
    )


def is_selected(pool: PersonalPool) -> bool:
    """Whether tools in the caller's shell would talk to this pool."""
    return os.path.realpath(default_path()) == os.path.realpath(pool.config_path)


def export_line(pool: PersonalPool) -> str:
    return f"export CONDOR_CONFIG={shlex.quote(pool.config_path)}"


def check_certificates(pool: PersonalPool) -> None:
    """Warn of a certificate that is near its end, and raise UserError for one that stops connections."""
    try:
        config = pool.config()
    except UserError:  # The commands that need the settings report that.
        return
    if "mqtts://" in config[settings.BROKER_URL]:
        from roost.client.admin.certificates import BadCertificate, certificate_problems

        for problem in certificate_problems(config):
            if isinstance(problem, BadCertificate):
                raise problem
            warn([str(problem)])


def print_table(*rows: Sequence[object]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
