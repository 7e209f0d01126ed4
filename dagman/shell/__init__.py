"""The condor_dagman process around the core: submissions, scripts, recovery and status files."""
