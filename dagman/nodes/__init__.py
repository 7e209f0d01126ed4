"""The state of a DAG's nodes while it runs. These are parts of the core."""
