"""Backing up a pool, and restoring it."""
