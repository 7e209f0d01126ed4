"""The condor_* and roost commands: arguments in, text out."""

import gc
import os
from typing import NotRequired, Required, get_type_hints

from ..config.imports import defer

# A command's objects, and its imports', live until it exits: collecting at the default rate only costs time.
gc.set_threshold(100_000)

# What importing msgspec would bring in besides, at a fifth of a quick command's time.
defer("typing_extensions", get_type_hints=get_type_hints, Required=Required, NotRequired=NotRequired)
defer("platform", system=lambda: os.uname().sysname)
defer("msgspec.inspect")
defer("msgspec.json")
