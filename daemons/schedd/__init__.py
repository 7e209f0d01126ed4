"""The schedd: jobs, claims, job policy, event logs and history."""
