"""The macro language and the one table of settings."""
