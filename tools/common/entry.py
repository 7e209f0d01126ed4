"""The wrapper around every command, which turns errors into messages and exit statuses."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable

from roost.base.errors import UserError, describe

EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)


def command(run: Callable[[list[str]], int]) -> Callable[[], int]:
    """Turn `run(arguments) -> exit status` into a console script that never shows a user a traceback."""

    def main() -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            status = run(sys.argv[1:])
            sys.stdout.flush()
        except UserError as error:
            print(f"ERROR: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return EXIT_INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return EXIT_BROKEN_PIPE
        except OSError as error:
            print(f"ERROR: {describe(error)}", file=sys.stderr)
            return 1
        finally:
            gc.freeze()  # Spares the interpreter a last full collection.
        return status

    return main
