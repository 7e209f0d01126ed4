"""What the schedd keeps on disk: the queue, the history and users' event logs."""
