"""Shared pools: founding one, inviting machines and users to it, and joining it."""
