"""The daemons' cores on a virtual clock, network and disk."""
