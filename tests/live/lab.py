"""A watched folder, and real processes that the stand-in for NVML lists on its GPUs."""

import subprocess
import sys

from tests.live.helpers import report, stored
from wattline.live.watched.watcher import Watcher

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


class Lab:
    """A watched folder."""

    def __init__(self, root, library):
        self.root, self.library = root, library
        root.mkdir(exist_ok=True)
        self.watcher = Watcher(library, [root], None)

    def restart(self, host=None):
        self.watcher.stop()
        self.watcher = Watcher(self.library, [self.root], host)

    def write(self, name, text, mode="a"):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)

    def move(self, old, new):
        (self.root / old).rename(self.root / new)

    def runs(self):
        """Polls, and gives each run's files by the run's name."""
        self.watcher.poll()
        runs = [self.library.runs.get(i, deleted_too=True) for i in self.library.runs.ids()]
        assert len({run.name for run in runs}) == len(runs)
        return {
            run.name: {path: data.decode() for path, data in stored(self.library, run.id).items()}
            for run in runs
            if not run.deleted_at
        }

    def run(self):
        self.watcher.poll()
        (run_id,) = self.library.runs.ids()
        return self.library.runs.get(run_id)

    def points(self):
        return [series["count"] for series in report(self.library, self.run().id)["series"]]
