"""The simulated counterparts of the daemons' processes, jobs' processes and the disk."""
