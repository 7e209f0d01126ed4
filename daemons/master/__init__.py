"""The master: it starts the other daemons, restarts one that dies, and kills what a dead one left behind.

It has no event loop and no thread, so that it can import once and fork. `pidfiles`, `control` and `home` are
light, and are also for those who start, stop and steer a master.
"""
