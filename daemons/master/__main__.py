"""A detached master in a fresh interpreter: `python -m roost.daemons.master DIR FOLDER REPORT_FD`."""

import sys

from .children import run_and_exit
from .main import detach

if __name__ == "__main__":
    run_and_exit(lambda: detach(sys.argv[1], sys.argv[2] or None, int(sys.argv[3])))
