"""The parts of `roost check`: `jobs` for one submit description, and `dags` for all the nodes of a DAG.

`programs` judges executables. `shared_files`, which `roost run` uses too, finds the files that a job needs
and does not transfer, and `scripts` reads scripts for it.
"""
