"""Runs on disk, and the cache of what was parsed from them."""
