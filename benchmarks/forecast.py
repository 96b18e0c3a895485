"""Measures the forecast's error on real logs: python -m benchmarks.forecast FOLDER...

Each text log that reaches the length that it states is cut where a quarter of its last training's
lines are written. The forecast from that piece is compared with the time until the last line of
training. Logs whose clock is only estimated, from the durations that they print, are scored apart.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wattline.analysis.forecast import find_progress, forecast
from wattline.analysis.timeline import Adjustments
from wattline.store.errors import StoreError
from wattline.store.paths.one_run import read_paths

FINISHED = 0.97  # the last line is often a little short of the total
MIN_LEFT_S = 10.0  # under this, the stamps' rounding is the error


def trials(path: Path, shares: list[float]) -> Iterator[dict[str, object]]:
    """Yield a row for each cut, or none if the log is unfinished or has no clock or length."""
    with read_paths([path], Adjustments()) as whole:
        if not (whole.timed and whole.trainings):
            return
        training = whole.trainings[0][-1]
        progress, last = find_progress(whole, training), training[-1]
        if not (progress and progress.done >= FINISHED * progress.total):
            return
        if not last.is_placed:
            return
        lines, times_s = (last.series.keys(key)[last.rows].copy() for key in ("line", "time_s"))
        clock = "estimated" if whole.estimated_clock else "stamped"
    text = path.read_bytes().split(b"\n")
    for share in shares:
        line = int(lines[max(round(share * len(lines)) - 1, 0)])
        true_s = times_s[-1] - times_s[lines.searchsorted(line, "right") - 1]
        if true_s < MIN_LEFT_S:
            continue
        row = {"log": path.name[:40], "clock": clock, "cut": share, "true_s": true_s}
        with tempfile.TemporaryDirectory() as folder:
            (piece := Path(folder, path.name)).write_bytes(b"\n".join([*text[:line], b""]))
            with read_paths([piece], Adjustments()) as timeline:
                if found := forecast(timeline):
                    low_s, high_s = found.seconds_range
                    row["error"] = found.seconds_left / true_s - 1
                    row["inside"] = float(low_s <= true_s <= high_s)
                    row["width"] = (high_s - low_s) / true_s
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cut", type=float, nargs="+", default=[0.25])
    options, rows = parser.parse_args(), []
    for path in sorted(path for folder in options.folders for path in folder.rglob("*")):
        if path.suffix in (".log", ".txt", ".out"):
            try:
                rows += trials(path, options.cut)
            except StoreError as error:
                print(f"Not read: {str(error)[:90]}")
    table = pd.DataFrame(rows).sort_values(["clock", "cut"], kind="stable")
    print(table.round(3).to_string(index=False), end="\n\n")
    totals = table.assign(error=table["error"].abs()).groupby(["clock", "cut"])
    figures = totals.agg(
        logs=("log", "size"),
        forecasts=("error", "count"),
        median_error=("error", "median"),
        inside=("inside", "sum"),
        median_width=("width", "median"),
    )
    print(figures.round(3).to_string())


if __name__ == "__main__":
    main()
