"""Free text, many files and many series, where each line, file or series has a cost of its own."""

import gc
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import requests

from benchmarks import messy_logs
from benchmarks.browser import PEER_PYTHON
from benchmarks.inputs import ROOT, Inputs
from benchmarks.processes import run, warm
from benchmarks.results import Row, compared, in_turns
from tests.serving import WATTLINE, free_port, wait_for
from wattline.analysis.timeline import Adjustments
from wattline.cli import GC_THRESHOLD
from wattline.components.html_report import unstored_report
from wattline.store.paths.one_run import read_paths

ROUNDS = 3
LINES = 200_000
FILES = 1_000
RUNS, EVENTS = 200, 10_000
MANY_SERIES, FEW_SERIES = 4_000, 400


def free_text(inputs: Inputs) -> Iterator[Row]:
    for words, make in (
        ("varied free text", messy_logs.free_text),
        ("prose outside ASCII, with numbers,", messy_logs.foreign_prose),
    ):
        path = inputs.file(f"{make.__name__}-{LINES}.log", partial(make, LINES))
        own_s, other_s, report, rows = _race_in_cpu_time(path, "losses")
        assert [series["count"] for series in report["series"]] == [rows]
        work = f"{LINES:,} lines of {words} to the full report, in CPU time"
        yield compared(work, own_s, "a loop over one expression that imports pandas", other_s, 4)


def tiny_files(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.files(f"tiny-{FILES}", lambda: messy_logs.tiny_csvs(FILES))
    own_s, other_s, report, rows = _race_in_cpu_time(folder, "folder")
    assert report["gpu"]["samples"] == rows
    work = f"{FILES:,} tiny CSV files to the full report, in CPU time"
    yield compared(work, own_s, "pandas reading them", other_s, 3)


def small_runs(inputs: Inputs) -> Iterator[Row]:
    for runs in (300, 1_000):
        folder = inputs.files(f"small-runs-{runs}", partial(messy_logs.small_runs, runs))
        own_s, other_s, listed, count = _race_in_cpu_time(folder, "sweep", "runs")
        assert sum(bool(it["best"] and it["energy_j"]) for it in listed["runs"]) == count == runs
        work = f"{runs:,} small runs to `wattline runs`, in CPU time"
        yield compared(work, own_s, "pandas and one expression", other_s, 5)


def mlflow(inputs: Inputs) -> Iterator[Row]:
    path = inputs.file(f"mlflow-{FILES}.db", lambda: messy_logs.mlflow_database(FILES))
    own_s, other_s, listed, count = _race_in_cpu_time(path, "mlflow", "runs")
    assert sum(bool(it["best"] and it["energy_j"]) for it in listed["runs"]) == count
    work = f"An MLflow database of {count:,} runs to `wattline runs`, in CPU time"
    yield compared(work, own_s, "`pandas.read_sql` of its metrics", other_s, 5)


def _race_in_cpu_time(
    path: Path, baseline: str, command: str = "report"
) -> tuple[list[float], list[float], Any, int]:
    """Both sides' times, Wattline's report, and the rows that the baseline read."""
    own, other = in_turns(
        ROUNDS,
        lambda: run([*WATTLINE, command, "--json", path]),
        lambda: run([sys.executable, "-P", ROOT / "benchmarks/baselines.py", baseline, path]),
    )
    own_s, other_s = ([cost.cpu_s for cost, _ in trials] for trials in (own, other))
    return own_s, other_s, json.loads(own[0][1]), int(other[0][1])


def event_files(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.files(f"events-{RUNS}-{EVENTS}", lambda: messy_logs.event_files(RUNS, EVENTS))
    warm(*folder.rglob("events.*"))

    def own_s() -> float:
        cost, printed = run([*WATTLINE, "runs", "--json", folder])
        assert len(json.loads(printed)["runs"]) == RUNS
        return cost.seconds

    own, other = in_turns(ROUNDS, own_s, lambda: _tensorboard_s(folder))
    work = f"{RUNS} runs of {EVENTS:,} TensorBoard events to `wattline runs`"
    yield compared(work, own, "TensorBoard listing them", other, 4)


def _tensorboard_s(folder: Path) -> float:
    """The time from the command until TensorBoard lists every run with its scalars' tags."""
    port, since_s = free_port(), time.perf_counter()
    arguments = ["--logdir", folder, "--host", "127.0.0.1", "--port", str(port)]
    server = psutil.Popen(
        [PEER_PYTHON, "-m", "tensorboard.main", *arguments], stderr=subprocess.DEVNULL
    )

    def listed() -> bool:
        with suppress(requests.ConnectionError):
            tags = requests.get(f"http://127.0.0.1:{port}/data/plugin/scalars/tags", timeout=60)
            return tags.ok and len(tags.json()) == RUNS
        return False

    try:
        wait_for(listed)
        return time.perf_counter() - since_s
    finally:
        server.terminate()  # its data server ends with it
        server.wait()


def html_report(inputs: Inputs) -> Iterator[Row]:
    def report_s(series: int) -> float:
        path = inputs.file(f"wide-{series}.csv", lambda: messy_logs.wide_csv(series))
        since_s = time.process_time()
        with read_paths([path], Adjustments()) as timeline:
            assert f"layer{series - 1}_loss" in unstored_report(path.name, timeline)
        return time.process_time() - since_s

    usual = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)  # as in the command
    many_s, few_s = in_turns(ROUNDS, lambda: report_s(MANY_SERIES), lambda: report_s(FEW_SERIES))
    gc.set_threshold(*usual)
    work = f"A file of {MANY_SERIES:,} series to the HTML report, in CPU time without imports"
    yield compared(work, many_s, f"{FEW_SERIES} series", few_s, 11)
