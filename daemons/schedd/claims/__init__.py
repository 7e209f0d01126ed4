"""Getting slots: asking the negotiator for matches, and holding claims under their leases."""
