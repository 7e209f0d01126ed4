"""Sandboxes. `box` is the daemon's side; the other modules are the work, which may run in a worker."""
