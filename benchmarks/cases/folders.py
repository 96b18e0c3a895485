"""Taking in many small runs, by watching and by upload, beside a tenth as many. In CPU time."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.results import Row, compared
from tests.store.sweeps import gpu_log, train_log, write
from wattline.live.watched.watcher import BUDGET_S, Watcher
from wattline.store.incoming.uploads import Uploads
from wattline.store.library import Library
from wattline.store.options.given import Answers


def measure(inputs: Inputs, files: int = 10_000, runs: int = 1_000) -> Iterator[Row]:
    def cpu_s(take_in: Callable[[Library, Path, int], None], count: int) -> list[float]:
        with inputs.scratch() as folder:
            sweep = write(folder / "sweep", _sweep(count))
            since_s = time.process_time()
            take_in(Library(folder / "data"), sweep, count)
            return [time.process_time() - since_s]

    cpu_s(_upload, 2)  # so that no row pays for the imports
    own_s, tenth_s = cpu_s(_watch, files // 2), cpu_s(_watch, files // 20)
    yield compared(
        f"First intake of {files:,} watched files", own_s, f"{files // 10:,}", tenth_s, 11
    )
    own_s, tenth_s = cpu_s(_upload, runs), cpu_s(_upload, runs // 10)
    yield compared(f"Importing a sweep of {runs:,} runs", own_s, f"{runs // 10:,}", tenth_s, 11)


def _sweep(runs: int) -> dict[str, str]:
    files = {}
    for number in range(runs):
        folder = f"lr=0.{number // 5 + 1}/seed={number % 5}"
        files[f"{folder}/train.log"] = train_log(auc=0.5 + number / (4 * runs))
        files[f"{folder}/gpu.csv"] = gpu_log(lambda at: 100 + at % 7, 30)
    return files


def _watch(library: Library, sweep: Path, runs: int) -> None:
    watcher = Watcher(library, [sweep])
    while len(library.runs.ids()) < runs:
        for _ in range(10):  # counting the runs after every poll would itself take quadratic time
            watcher.poll(BUDGET_S)
    watcher.poll()
    watcher.stop()


def _upload(library: Library, sweep: Path, runs: int) -> None:
    uploads = Uploads(library.data_dir / "uploads", library.runs)
    files = {it.relative_to(sweep.parent).as_posix(): it for it in sweep.glob("*/*/*")}
    upload = uploads.begin(
        None, None, {name: it.stat().st_size for name, it in files.items()}, True
    )
    for name, path in files.items():
        uploads.append(upload, name, 0, path.read_bytes())
    uploads.preview(upload, Answers())
    assert len(uploads.commit_split(upload, Answers())) == runs
