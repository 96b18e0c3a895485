"""One module for each framework: its quirks, and sample lines that a test reads."""
