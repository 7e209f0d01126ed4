"""Users' requests: submitting, changing and querying jobs."""
