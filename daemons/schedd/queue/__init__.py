"""The job queue: each job's status, and what follows when a job changes."""
