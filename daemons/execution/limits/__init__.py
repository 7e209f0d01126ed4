"""Keeping each job within its share of the machine: by cgroup v2, by cgroup v1, or without privileges."""
