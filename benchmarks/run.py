"""Run Roost's benchmarks and print their tables, in Markdown. Each checks the result of what it times."""

import argparse
import os
import sys
import sysconfig
import time
from collections.abc import Callable

import beside_htcondor
import cycle
import endurance
import growth
import large_pool
import large_requests
import long_dashboard
import long_history
import long_queue
import long_report
import nodes
import shared_jobs
import short_jobs
import simulated
import through_slurm
import transfers
from harness import Figure, Heading, Options, Rows, Skipped, WrongResult

USUAL: dict[str, Callable[[Options], Rows]] = {
    "short": short_jobs.measure,
    "shared": shared_jobs.measure,
    "queue": long_queue.measure,
    "factory": large_requests.factory,
    "bulk": large_requests.beside_others,
    "history": long_history.measure,
    "report": long_report.measure,
    "dashboard": long_dashboard.measure,
    "cycle": cycle.measure,
    "idle": nodes.idle,
    "nodes": nodes.many,
    "files": transfers.through_mosquitto,
    "commands": growth.of_commands,
    "clusters": growth.of_clusters,
    "api": growth.of_api,
    "slots": growth.of_slots,
    "dags": growth.of_dags,
    "simulate": simulated.measure,
}
ALL = USUAL | {
    "htcondor": beside_htcondor.measure,
    "large": large_pool.measure,
    "slurm": through_slurm.measure,
    "endurance": endurance.measure,
    "containers": transfers.between_containers,
}


def line(row: Heading | Figure) -> str:
    if isinstance(row, Heading):
        cells = "".join(f" {column:>10} |" for column in row.columns)
        return f"\n| {row.title:64} |{cells}\n|---|{'--:|' * len(row.columns)}"
    cells = "".join(f" {number(value):>10} |" for value in row.values)
    what = row.what.replace("|", "\\|")
    if row.goal is not None:
        what += f"; goal {number(row.goal)}" + (", **missed**" if row.values[-1] > row.goal else "")
    return f"| {what:64} |{cells}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def main() -> int:
    listing = "\n".join(f"  {name:12}{benchmark.__doc__}" for name, benchmark in ALL.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all up to simulate")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the sizes by this")
    parser.add_argument("--cpu", action="store_true", help="time commands by CPU, for a busy machine")
    parser.add_argument(
        "--htcondor",
        metavar="COMMAND",
        help="a command that starts bash with HTCondor's tools on PATH, such as 'ssh HOST bash'",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - ALL.keys():
        parser.error(f"no benchmark is named {min(unknown)}; there are {', '.join(ALL)}")
    os.environ["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"  # This Python's own Roost.
    status = 0
    for name in arguments.names or USUAL:
        started = time.monotonic()
        try:
            for row in ALL[name](Options(arguments.scale, arguments.cpu, arguments.htcondor)):
                print(line(row), flush=True)
        except Skipped as reason:
            print(f"\n{name} was skipped: {reason}", file=sys.stderr)
        except WrongResult as error:
            print(f"\n{name} FAILED: {error}", file=sys.stderr)
            status = 1
        else:
            print(f"\n{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
