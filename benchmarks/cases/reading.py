"""From a file never seen before to the full report, as a whole process."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.inputs import ROOT, ROWS_10M, Inputs
from benchmarks.processes import Cost, run, serving, stored, warm
from benchmarks.results import Row, compared, in_turns, size
from benchmarks.viewer import Viewer
from tests.serving import WATTLINE
from wattline.store.answers import LogAnswers
from wattline.store.library import Library


def marker_csv(inputs: Inputs) -> Iterator[Row]:
    own, other, report, rows = _race(inputs.trace(ROWS_10M), "arrow", 5)
    assert report["gpu"]["samples"] + 2 * sum(p["count"] for p in report["phases"]) == rows
    work = "10 million marker-CSV rows to the full report"
    baseline = "pyarrow's `read_csv`, with pandas imported"
    yield compared(work, _times_s(own), baseline, _times_s(other), 1.5)
    own_bytes, other_bytes = ([cost.resident_bytes for cost in costs] for costs in (own, other))
    yield compared("… its peak memory", own_bytes, "the same", other_bytes, 1, size)


def smi_csv(inputs: Inputs) -> Iterator[Row]:
    own, other, report, rows = _race(inputs.smi_csv(10_000_000), "pandas", 3)
    assert report["gpu"]["samples"] == rows
    work = "10 million `nvidia-smi` rows with units to the full report"
    yield compared(work, _times_s(own), "pandas", _times_s(other), 0.5)


def paddlerec(inputs: Inputs) -> Iterator[Row]:
    own, other, report, rows = _race(inputs.paddlerec_log(1_000_000), "regex", 3)
    counts = {
        series["name"]: series["count"] for series in report["series"] if series["count"] > 10
    }
    assert counts["loss"] == counts["auc"] == rows
    work = "A million PaddleRec lines to the full report"
    yield compared(work, _times_s(own), "a loop over one expression", _times_s(other), 1.1)


def changed_mapping(inputs: Inputs) -> Iterator[Row]:
    """On a running server: a log's first view, and the next one after each of two edits."""
    path, first_s = inputs.paddlerec_log(1_000_000), []
    edits = {"auc": {"name": "roc"}, "ips": {"role": "ignore"}}
    again_s: dict[str, list[float]] = {name: [] for name in edits}
    for _ in range(5):
        with inputs.scratch() as folder, serving(folder) as server:
            viewer = Viewer(server.origin, stored(folder, path))
            warm(path)
            first_s.append(_read_and_drawn_s(viewer))
            for name, said in edits.items():
                answers = LogAnswers(Library(folder), viewer.run_id, path.name)
                curve = next(it for it in answers.reading.curves if it.name == name)
                answers.change_number(curve.origins[0], **said)
                again_s[name].append(_read_and_drawn_s(viewer))
            drawn = {it["name"] for it in viewer.api("report")["series"] if it["count"] > 10}
            assert "roc" in drawn and "ips" not in drawn
    yield compared("That log, drawn after a rename", again_s["auc"], "its first read", first_s, 0.2)
    work = "… after a curve is hidden, which works out its phases again"
    yield compared(work, again_s["ips"], "its first read", first_s, 0.2)


def _read_and_drawn_s(viewer: Viewer) -> float:
    since_s = time.perf_counter()
    while not viewer.api("progress")["done"]:
        time.sleep(0.01)
    viewer.view_s("")
    return time.perf_counter() - since_s


def _race(path: Path, baseline: str, rounds: int) -> tuple[list[Cost], list[Cost], Any, int]:
    """Both sides' costs, Wattline's report, and the rows that the baseline read."""

    def trial(*command: object) -> tuple[Cost, str]:
        warm(path)
        return run([*command, path])

    own, other = in_turns(
        rounds,
        lambda: trial(*WATTLINE, "report", "--json"),
        lambda: trial(sys.executable, "-P", ROOT / "benchmarks/baselines.py", baseline),
    )
    return [c for c, _ in own], [c for c, _ in other], json.loads(own[0][1]), int(other[0][1])


def _times_s(costs: list[Cost]) -> list[float]:
    return [cost.seconds for cost in costs]
