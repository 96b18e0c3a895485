"""Runs Wattline beside its baselines, and prints the table of docs/performance.md."""

import argparse
import compileall
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.cases import (
    crowd,
    features,
    folders,
    host,
    live,
    messy,
    opening,
    phases,
    reading,
    recorder,
    regroup,
    runs_page,
    scale,
    static,
    upload,
    zoom,
)
from benchmarks.inputs import ROOT, Inputs
from benchmarks.results import Row, table

CASES: dict[str, Callable[[Inputs], Iterator[Row]]] = {
    "marker-csv": reading.marker_csv,
    "smi-csv": reading.smi_csv,
    "paddlerec": reading.paddlerec,
    "changed-mapping": reading.changed_mapping,
    "free-text": messy.free_text,
    "tiny-files": messy.tiny_files,
    "small-runs": messy.small_runs,
    "mlflow": messy.mlflow,
    "event-files": messy.event_files,
    "html-report": messy.html_report,
    "zoom": zoom.measure,
    "zoom-release": zoom.against_release,
    "first-chart": opening.first_chart,
    "small-run": opening.small_run,
    "reopen": opening.reopen,
    "scale": scale.measure,
    "phases": phases.measure,
    "live": live.measure,
    "live-tqdm": live.with_tqdm,
    "runs-page": runs_page.measure,
    "project-page": runs_page.among_others,
    "regroup": regroup.measure,
    "other-axes": regroup.other_axes,
    "many-files": folders.measure,
    "upload": upload.measure,
    "crowd": crowd.measure,
    "static": static.measure,
    "recorder": recorder.measure,
    "sampling": host.sampling,
    "usage-page": host.usage_page,
    "features": features.measure,
}
PACKAGES = ("components", "data_loaders", "wattline")


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, memory_gb = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 1e9
    return (
        f"Measured on {cores} cores of {model[1] if model else platform.machine()}, "
        f"with {memory_gb:.0f} GB of memory, Linux and Python {platform.python_version()}."
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    default = Path(tempfile.gettempdir(), "wattline-benchmarks")
    parser.add_argument("--inputs", type=Path, default=default, help=f"default: {default}")
    asked = parser.parse_args()
    if unknown := set(asked.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(CASES)}")
    # As pip has done for the baselines' libraries, and does for an installed Wattline.
    for folder, levels in [(ROOT, 0), *((ROOT / name, 9) for name in PACKAGES)]:
        compileall.compile_dir(folder, maxlevels=levels, quiet=1)
    inputs, rows, failed = Inputs(asked.inputs.resolve()), [], False
    for name in asked.cases or CASES:
        print(f"{name} ...", file=sys.stderr)
        since_s = time.perf_counter()
        try:
            for row in CASES[name](inputs):
                print(" ", *filter(None, row[:-1]), sep=" | ", file=sys.stderr)
                rows.append(row)
        except Exception:  # the other cases' minutes are not lost
            traceback.print_exc()
            rows.append(Row(f"`{name}`", "failed", met=False))
            failed = True
        print(f"  took {time.perf_counter() - since_s:.0f} s", file=sys.stderr)
    print(f"{hardware()}\n\n{table(rows)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
