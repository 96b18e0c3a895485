"""Turns a file's bytes into tables. It has the tables' definitions and a module per format."""
