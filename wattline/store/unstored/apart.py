"""Reads a folder's runs on several cores for a caller whose own process must not be forked.

A notebook has threads, which a fork would break, and a script may have no `__main__` guard, which
spawning needs. So a fresh interpreter runs this module, and starts the readers.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from wattline.data_loaders.limits import Limits
from wattline.reports.sweep import NamedSummary
from wattline.store.options.given import ChoicesByGlob
from wattline.store.unstored.many_runs import summarize_folder, usable_cores
from wattline.store.unstored.one_run import files_of

FEWEST_FILES = 100  # with fewer, starting Python again takes longer than it saves


def summarize_apart(folder: Path, by_glob: ChoicesByGlob) -> list[NamedSummary]:
    """Return what `summarize_folder` does, and raise what it does."""
    if sys.executable and usable_cores() > 1 and len(files_of([folder])) >= FEWEST_FILES:
        with tempfile.TemporaryDirectory(prefix="wattline-") as scratch:
            answer = Path(scratch, "summaries")
            answer.write_bytes(pickle.dumps(by_glob))  # the question, until it is replaced
            command = [sys.executable, "-P", "-m", __name__, str(folder), str(answer)]
            same_imports = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            done = subprocess.run(command, env=same_imports, capture_output=True, check=False)
            if not done.returncode:  # else reading it here meets the cause, and raises it
                summaries: list[NamedSummary] = pickle.loads(answer.read_bytes())
                return summaries
    return summarize_folder(folder, by_glob, Limits())


if __name__ == "__main__":
    options = pickle.loads(Path(sys.argv[2]).read_bytes())
    found = summarize_folder(Path(sys.argv[1]), options, Limits(), parallel=True)
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
