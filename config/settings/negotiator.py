"""The negotiator and the collector: matching and fair share."""
