"""Runs a DAG, as a client of the schedd.

The core does no I/O:
effects.py     the events that it takes and the actions that it gives
core.py        the DAG's way from its beginning, or a crash, to its end
tries.py       a node's way from its PRE script to its verdict
turn.py        what those two share
watchlist.py   the jobs in the queue
tasks.py       each node's state, and which nodes another's end lets start
ready.py       the order of submission, under the throttles
scripts.py     scripts' turns and arguments
limits.py      the settings and flags that the core reads

The shell does it all:
shell.py       condor_dagman's loop
placement.py   from nodes to job ads
submitter.py   from job ads to the queue, exactly once
recovery.py    what an earlier process left in the nodes log, the journal and the queue
nodes_log.py   DAGMan's own entries in those files
own_job.py     the ad of the DAG's job
processes.py   scripts' processes
reports.py     the files that tell of a run; formats.py has their text
"""
