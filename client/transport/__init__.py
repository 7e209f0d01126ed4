"""Connections to a pool's daemons, and who the caller is on them."""
