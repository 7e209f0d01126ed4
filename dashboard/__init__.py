"""The web page. It only reads, and asks the pool nothing while nobody looks.

server.py    the routes
guard.py     who is answered, and what a browser may do with the answer
sharing.py   one answer for all viewers, made off the event loop
observer.py  the snapshot of the pool, from nodes.py, timeline.py and progress.py
windows.py   the week's hours of queues and nodes
jobs.py      a job's page, and a batch's
output.py    a job's stdout and stderr
static/      the page, as it is served
"""
