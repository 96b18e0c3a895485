"""The jobs on this host's GPUs: who ran what, its energy, and its readings."""
