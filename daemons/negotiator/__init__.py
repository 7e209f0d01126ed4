"""The negotiator: it keeps the market current, runs cycles on it, and tells schedds the outcome."""
