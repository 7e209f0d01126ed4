"""Settings that Roost does not apply: those that draw a warning, and those that stop a pool."""
