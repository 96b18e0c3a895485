"""Wattline beside its baselines. docs/performance.md describes each case."""
