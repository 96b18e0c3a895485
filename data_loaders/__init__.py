"""Bytes to dataframes: the table definitions, a registry, and a module per format."""
