"""Mail about jobs: whom to tell and when, the wording, and the sending."""
