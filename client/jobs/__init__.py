"""Submitting jobs and DAGs, spooling their files, and naming them."""
