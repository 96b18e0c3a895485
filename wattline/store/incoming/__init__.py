"""How do files get into the store? By upload, by a recorder's stream, or from a command line."""
