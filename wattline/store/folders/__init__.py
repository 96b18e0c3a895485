"""Which files form a run? One rule answers, whether a folder is uploaded, watched or listed."""
