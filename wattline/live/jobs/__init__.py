"""Who ran what on this host's GPUs? Finds the jobs, charges them, and keeps the record."""
