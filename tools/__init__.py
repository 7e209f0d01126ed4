"""The condor_* and roost commands: arguments in, text out."""
