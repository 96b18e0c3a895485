"""The example sweep with its true figures, worked out from its files without Wattline's readers."""

import csv
import re
from typing import NamedTuple

import numpy as np

from wattline.store.examples.sweep import example_sweep


class ExampleRun(NamedTuple):
    name: str
    files: dict[str, bytes]
    width: int
    power_limit_w: int
    failed: bool
    duration_s: float
    energy_j: float
    best_auc: float


def example_runs():
    return [_with_figures(name, files) for name, files in example_sweep().items()]


def _with_figures(name, files):
    log, rows = files["output.log"].decode(), csv.DictReader(files["gpu.csv"].decode().splitlines())
    width, limit_w = map(int, re.search(r"width(\d+)-(\d+)W", name).groups())
    power_w = [float(row["power_w"]) for row in rows]  # a second apart
    figures = len(power_w) - 1, float(np.trapezoid(power_w))
    best_auc = max(map(float, re.findall(r"eval_auc (\S+)", log)))
    return ExampleRun(name, files, width, limit_w, "OutOfMemory" in log, *figures, best_auc)
