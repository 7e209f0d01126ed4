"""What the daemons' processes share: the shell around a core, its socket, clock and log."""
