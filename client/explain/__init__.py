"""Asking a pool why jobs wait or failed."""
