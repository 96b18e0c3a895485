"""Runs on disk, and the cache of what was parsed from them.

Start at `library.py`, which opens a stored run. Each folder answers one question:

- `incoming/`: how do files get in, by upload or by stream?
- `paths/`: how are the paths on a command line read?
- `folders/`: which files form a run?
- `options/`: how is a file to be read?
- `runs/`: how is a run stored?
- `cache/`: what is kept only to save time?
- `state/`: what else does a server keep?
"""
