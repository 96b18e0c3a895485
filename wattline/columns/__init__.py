"""Columns that grow in memory-mapped files, with their pyramids and running integrals."""
