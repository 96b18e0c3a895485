"""Turns rows of named cells into tables. Every tabular format shares this code."""
