"""HTCondor's commands, one module each, with their tables in `views` and -analyze in `analysis`."""
