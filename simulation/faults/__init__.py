"""Seeded fault runs. All that happens in one follows from its seed.

rules        the pool under test, and what its settings allow, worked out independently
users        what is submitted and done to jobs
mishaps      what goes wrong
invariants   what must hold after every step, and at the end
story        what happened, in words
trial        one run: faults, then healing, then an empty queue
"""
