"""The condor_* and roost commands: arguments in, text out."""

import gc

# A command's objects, and its imports', live until it exits: collecting at the default rate only costs time.
gc.set_threshold(100_000)
