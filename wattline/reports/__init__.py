"""A run's figures as JSON, as terminal text and as exported tables."""
