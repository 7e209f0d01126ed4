"""The parts of `roost check`: `jobs` for one submit description, and `dags` for all the nodes of a DAG."""
