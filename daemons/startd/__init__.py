"""The startd: one node's slots, its policy, and the jobs that run there."""
