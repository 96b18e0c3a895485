"""Rows of named cells to tables: the one column matcher, shared by every tabular format."""
