"""A master in a new interpreter: `python -m roost.daemons.master DIR [FOLDER SITE DATA REPORT_FD]`.

With all the arguments it detaches. With DIR alone it takes the place of the master that executed it.
"""

import sys

from roost.config.folders import ConfigFolders

from .children import run_and_exit
from .main import detach, run

if __name__ == "__main__":
    match sys.argv[1:]:
        case [pool_dir]:
            run_and_exit(lambda: run(pool_dir, ConfigFolders.find(None, None), lambda _: None))
        case [pool_dir, *folders, report_fd]:
            run_and_exit(lambda: detach(pool_dir, ConfigFolders(*folders), int(report_fd)))
