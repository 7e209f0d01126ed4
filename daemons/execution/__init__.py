"""Starting, measuring and ending jobs' processes, for the startd and for the schedd's own universes."""
