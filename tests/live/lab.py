"""Real processes that the stand-in for NVML lists on its GPUs."""

import subprocess
import sys

TRAIN = """
import itertools, os, sys, time
for step in itertools.count(1):
    print(f"step {step} loss {1 / step:.5f}", flush=True)
    time.sleep(0.1)
    if os.path.exists(sys.argv[1]):
        break
"""


def list_processes(gpus, index, *pids):
    for number, pid in enumerate(pids):
        gpus.set(f"pid.{index}.{number}", pid)
    gpus.set(f"processes.{index}", len(pids))


def start_training(folder, *arguments, mode="a"):
    """It prints to folder/train.log, with no clock, until folder/stop exists."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "stop").unlink(missing_ok=True)
    (script := folder / "train.py").write_text(TRAIN)
    with (folder / "train.log").open(mode) as log:
        return subprocess.Popen([sys.executable, script, folder / "stop", *arguments], stdout=log)
