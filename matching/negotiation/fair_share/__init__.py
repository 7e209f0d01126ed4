"""Fair share: each submitter's usage and priority, and accounting groups' quotas."""
