"""Sources that grow: the host's sampler, watched folders, Prometheus."""
