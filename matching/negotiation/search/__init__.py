"""Finding the best slot for a job quickly, by indexing slots and caching evaluations."""
