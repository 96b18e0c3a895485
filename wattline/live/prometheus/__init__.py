"""What did a cluster's GPUs draw? Imports dcgm-exporter's readings from Prometheus."""
