"""The --like option of `roost up`, `run` and `check`."""

import argparse
import sys

from roost.config.folders import site_names


def add_like_option(parser: argparse.ArgumentParser) -> None:
    sites = ", ".join(site_names())
    parser.add_argument("--like", metavar="SITE", help=f"with the rules of {sites}, or of a site's folder")


def mention_likeness(site: str | None) -> None:
    if site:
        print(
            f"This is a likeness of {site}: its published rules, with this machine's hardware and software.",
            file=sys.stderr,
        )
