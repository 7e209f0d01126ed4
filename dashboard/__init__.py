"""The read-only web page of a pool. It queries the pool only while somebody is viewing.

server.py        the routes
access.py        the token, host and cross-site checks, and the security headers
answer_cache.py  one answer for all viewers, made off the event loop
snapshot.py      the pool's overview, from nodes.py, timeline.py and progress.py
windows.py       the hours in which queues and nodes start jobs this week
jobs.py          a job's page and a batch's, with the values of job_fields.py
users.py         users and their fair share, and usage over time
dags.py          the states and edges of a DAG's nodes, which dag_layout.py draws
metrics.py       the pool as Prometheus metrics
output.py        a job's stdout and stderr
static/          the page, as it is served
"""
