"""Works out a run's figures from the tables that were parsed from its files.

Each folder answers one question, and imports only from those above it in this list.

- `files`: what does one file hold?
- `clocks`: where does each file lie in time?
- `gpus`: which GPUs are there, and how much energy did they use between two times?
- `phases`: when did the run train, and when did it evaluate?
- `metrics`: what did the training log?
- `job`: which time and which GPUs belong to the job, and how did it end?
- `timeline`: all of that put together. Start reading here.
- `energy`: what did the work cost?
- `scores`: how well did the run do, and with which settings?
- `findings`: what deserves attention?

`busy.py`, `kinds.py` and `units.py` serve them all.
"""
