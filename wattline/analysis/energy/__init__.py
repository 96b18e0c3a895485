"""What did the work cost? The sensor's correction, and energy per step, sample and token."""
