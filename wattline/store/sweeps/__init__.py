"""Reads or stores all the runs that the rule finds in a folder."""
