"""The parts of `roost check`: `jobs` for one submit description, and `dags` for all the nodes of a DAG.

`programs` judges executables. `shared_files`, which `roost run` uses too, advises on the files that a job
needs and does not transfer. `job_files` collects those, and `scripts` reads scripts for it.
"""
