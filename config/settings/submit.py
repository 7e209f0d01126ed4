"""Submitting: what condor_submit adds to jobs."""
