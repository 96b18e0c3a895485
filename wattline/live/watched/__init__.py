"""Which runs do the logs in a watched folder make? Follows each file into a stored run."""
