"""What the browser shows: a file per panel, its layout beside its callbacks."""
