"""Shared pools: creating one, inviting machines and users to it, and joining it."""
