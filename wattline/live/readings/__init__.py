"""What did this host's GPUs draw? Keeps the history, thins it, and copies from it."""
