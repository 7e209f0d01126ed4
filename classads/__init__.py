"""The ClassAd language: parse, evaluate, print."""
