"""A detached master in a fresh interpreter: `python -m roost.daemons.master DIR FOLDER SITE REPORT_FD`."""

import sys

from roost.config.folders import ConfigFolders

from .children import run_and_exit
from .main import detach

if __name__ == "__main__":
    run_and_exit(lambda: detach(sys.argv[1], ConfigFolders(*sys.argv[2:4]), int(sys.argv[4])))
