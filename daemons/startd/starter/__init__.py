"""Running one job on the real machine, as HTCondor's starter does. It is part of the startd's process."""
