"""Follows the logs in a watched folder into stored runs. Start at `watcher.py`.

- `scanner.py`, `folder.py`: which files have changed, and which runs do they form now?
- `runs.py`: which stored run does a new log join, and what else does that run get?
- `rotation.py`: is a new file the continuation of a log that was copied before?
- `mirror.py`, `arrival.py`: copying the bytes, and stamping a log that has no clock.
- `activity.py`: is a run still Live?
- `host_power.py`: which job of this host writes a log?
- `recorded_logs.py`: is a log a recorded job's own?
"""
