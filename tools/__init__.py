"""The condor_* and roost commands: arguments in, text out."""

import gc
from typing import NotRequired, Required, get_type_hints

from ..config.imports import defer

# A command's objects, and its imports', live until it exits: collecting at the default rate only costs time.
gc.set_threshold(100_000)
# msgspec takes only these from there, which would cost a sixth of a command's time.
defer("typing_extensions", get_type_hints=get_type_hints, Required=Required, NotRequired=NotRequired)
