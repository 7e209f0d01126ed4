"""The messages that daemons and tools exchange, by who talks to whom."""
