"""A module per format. Each cuts its files into cells, or fills the tables itself."""
