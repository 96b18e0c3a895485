"""What did this host's GPUs draw? Samples them, keeps the history, and copies from it."""
