"""A module for each case. Its `measure(inputs)` yields rows of the table."""
