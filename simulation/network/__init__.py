"""The two simulated networks: one that loses and delays packets, and one that never does."""
