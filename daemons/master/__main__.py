"""A detached master in a new interpreter: `python -m roost.daemons.master DIR FOLDER SITE DATA REPORT_FD`."""

import sys

from roost.config.folders import ConfigFolders

from .children import run_and_exit
from .main import detach

if __name__ == "__main__":
    run_and_exit(lambda: detach(sys.argv[1], ConfigFolders(*sys.argv[2:5]), int(sys.argv[5])))
