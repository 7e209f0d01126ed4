"""Seeded fault runs. All that happens in one follows from its seed.

pool_settings   the pool under test, and what its settings allow, worked out independently
users           the jobs that are submitted, and the commands that act on them
injection       the faults
invariants      what must hold after every step, and at the end
trace           a readable record of a run
trial           one run: faults, then healing, then an empty queue
borrowing       the same for a pool that borrows its nodes
"""
