"""DAG files, and the other files that a DAG's run reads and writes. `roost.dagman` runs the DAG.

graph.py          nodes and edges
parser.py         DAG files, includes and splices
line.py           the syntax and tokenizer of one command
scope.py          node and splice names, and PARENT lines
node_commands.py  the commands that configure one node
dag_commands.py   the commands that configure the whole DAG
detection.py      whether a file is a DAG or a submit description
options.py        condor_submit_dag's options
submit_file.py    the .condor.sub file of the DAGMan job
files.py          the paths of a run's files, and its lock
control.py        the attributes of the DAGMan job that steer a running DAG
shape.py          the height and width of a DAG
rescue.py         rescue DAGs and save points
nodes_log.py      node state rebuilt from the nodes log and the journal
progress.py       which nodes of a running DAG wait for which
"""
