"""The daemons' real cores on a virtual clock, network and disk. Nothing here schedules a job.

virtual_time   the clock and its queue of tasks
environment    what the simulated daemons share, and the observer that watches them
pool           a collector, a negotiator, a schedd and startds, put together
daemons/       what stands in for the daemons' processes, jobs' processes and users' files
network/       a reliable network, and one with seeded faults
forecast/      `roost simulate`: a workload in, a report out
faults/        seeded faults, and the invariants that must hold despite them
"""
