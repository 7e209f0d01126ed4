"""The master: it starts the other daemons, restarts one that dies, and kills what a dead one left behind.

It has no event loop and no thread, so that it can import once and fork. `pidfiles`, `control` and
`pool_setup` import little, since the commands that start, stop and control a master use them too.
"""
