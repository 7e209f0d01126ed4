"""The daemons' real cores on a virtual clock, network and disk. Nothing here schedules a job.

agenda, world      virtual time, and a pool within it
daemon, hosts      what stands in for each daemon's process
wires, packets     a perfect network, and a seeded one behind real switchboards
process, disk      what stands in for jobs and for users' files
dags               DAGMan's core, run as a job
forecast/          `roost simulate`: a workload in, a report out
faults/            seeded faults, and the invariants that must survive them
"""
