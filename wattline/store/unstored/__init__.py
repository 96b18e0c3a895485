"""Reads runs where they lie, for the commands and the Python API. Nothing is kept afterwards."""
