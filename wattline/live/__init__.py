"""Sources that grow while the server runs.

- `readings`: what did this host's GPUs draw?
- `jobs`: who ran what on them?
- `host.py` samples for those two, and `simulated.py` can stand in for the GPUs and their jobs.
- `watched`: which runs do the logs in a watched folder make?
- `prometheus`: what did a cluster's GPUs draw?
- `notifications.py`: what must the operator be told?
"""
