"""A job's runs, from dispatch to outcome."""
