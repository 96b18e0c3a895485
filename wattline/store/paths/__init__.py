"""Reads the paths that a command or the Python API is given, as one run or as many."""
