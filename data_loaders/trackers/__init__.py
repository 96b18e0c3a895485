"""Reads the stores of experiment trackers, and gives each run as files that the loaders read."""
