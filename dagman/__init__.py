"""Runs a DAG, as a client of the schedd."""
