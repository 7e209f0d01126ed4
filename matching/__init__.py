"""Matchmaking: whether a job fits a slot, why it does not, named queues, and the negotiation cycle."""
