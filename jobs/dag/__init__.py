"""DAG files, and the other files that a run of one reads and writes. `roost.dagman` does the running.

graph.py      nodes and the links between them
parser.py     files, includes and splices
detection.py  whether a file is a DAG
line.py       the words of one command
scope.py      names, and the commands that use them
settings.py   the commands about a whole DAG
commands.py   the commands about one node
options.py    what condor_submit_dag's flags choose
files.py      the names of a run's files, and its lock
launch.py     the submit description of a DAG's own job
rescue.py     rescue files and save points
history.py    what the nodes log and the journal say of each node
progress.py   which nodes of a queued DAG wait for which
"""
