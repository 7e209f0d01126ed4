"""The provisioner: it borrows nodes for a personal pool from Slurm, HTCondor, SSH or another engine.

An *engine* is a table of commands. A *source* is an engine with the size and number of the nodes to ask it
for. An *allocation* is one job in the engine's queue, which runs one node.

sources.py, engines.py  the settings
plan.py                 the same, with the slots that each source is expected to give
core.py                 the rounds: what to request and what to cancel
sizing.py               how many nodes the waiting jobs need
source_health.py        a source's back-off, and what its real nodes have shown
allocations.py          the allocations' phases
engine_queue.py         the order of one engine's commands
store.py                the allocations, on disk
main.py                 the shell
commands.py             running an engine's commands
gateway.py              the TLS port through which nodes reach the broker
node_script.py          what an allocation runs, and the node's settings
"""
