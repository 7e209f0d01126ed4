"""The subcommands of `roost`, one module each."""
