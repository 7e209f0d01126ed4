"""DAGMan: runs a DAG, as a client of the schedd.

The core does no I/O:
core.py                   the DAG's state machine, from its start or recovery to its exit
effects.py                the events that it takes and the actions that it returns
step.py                   the time, actions and timers of one step
settings.py               the settings and flags that it reads
nodes/attempts.py         a node's PRE script, jobs, POST script and retries
nodes/states.py           each node's state, and which nodes become ready
nodes/ready_queue.py      the order of submission, by priority and category
nodes/queued_jobs.py      the DAG's jobs in the queue
nodes/script_queue.py     the order of scripts, and their macros

checker.py has what condor_dag_checker finds in a DAG, without running it.

The shell does the I/O:
shell/main.py             condor_dagman's loop
shell/node_ads.py         from nodes to job ads
shell/submitter.py        from job ads to the queue, exactly once
shell/recovery.py         resuming from the nodes log, the journal and the queue
shell/nodes_log.py        DAGMan's own entries in the nodes log and the journal
shell/dagman_job.py       the ad of the DAGMan job
shell/job_tags.py         the tags of the job state log
shell/script_runner.py    the scripts' processes
shell/status_files.py     .dagman.out, rescue DAGs and the status files
shell/status_formats.py   the text of the status files
"""
