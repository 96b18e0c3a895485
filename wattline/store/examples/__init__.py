"""Simulated runs, for people who have no logs at hand."""
