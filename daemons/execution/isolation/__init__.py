"""Keeping users' jobs apart on one machine: by account, by namespace, and by clearing what they leave."""
