"""The negotiator daemon: it tracks slots and requests, runs negotiation cycles, and sends schedds matches."""
