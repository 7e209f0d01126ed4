"""May this job start on this slot now, and if not, why; fair share; the cycle."""
