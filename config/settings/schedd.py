"""The schedd: the queue, job policy and history."""
