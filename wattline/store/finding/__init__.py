"""Finds the runs among a folder's files, by one rule for every way that a folder comes in."""
