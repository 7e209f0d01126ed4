"""DAGMan: how DAGs run."""
