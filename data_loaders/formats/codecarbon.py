"""CodeCarbon's emissions.csv, whose rows are running totals and not samples.

`gpu_energy` is the kWh of all tracked GPUs since the run began, times the PUE. `gpu_power` is a
mean or a last reading, by version, and is not read.
"""

from dataclasses import dataclass

import numpy as np

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.dialect import Dialect
from wattline.data_loaders.formats.splitter import Splitter
from wattline.data_loaders.names import words
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import Fact, GpuInfo, SourceInfo, Tables, table_of_rows
from wattline.data_loaders.tabular.cells import Cells, note_lines, numbers

_GPU = "total"
_JOULES_PER_KWH = 3.6e6
_ROUNDING_S = 2.0  # stamps are whole seconds, and written a moment after the duration is taken
_TOTALS_ONLY = (
    "CodeCarbon logs totals, not samples. The energy is its count for all GPUs together. The curve"
    " is only the mean power between rows, so there is no peak, and the energy of a shorter span"
    " is an estimate."
)


@dataclass
class _TrackedRun:
    """One `run_id`, as of its latest row."""

    lane: int  # runs that overlap are drawn as lines of their own
    start_s: float
    duration_s: float = 0.0
    energy_j: float = 0.0


def is_codecarbon(names: list[str]) -> bool:
    return {"timestamp", "duration", "gpu_energy", "emissions"} <= set(map(_key, names))


def _key(name: str) -> str:
    return "_".join(words(name))


class CodeCarbonParser(Parser):
    """Gives each span between rows as two samples of its mean power, one at each end."""

    def __init__(self, dialect: Dialect, context: ReadContext) -> None:
        self.info = SourceInfo("CodeCarbon totals")
        self.info.note("warning", _TOTALS_ONLY)
        self._splitter, self._limits = Splitter(dialect, self.info), context.limits
        self._stamps = StampReader(context, "table")
        self._runs: dict[str, _TrackedRun] = {}
        self._lane_ends_s: list[float] = []

    def feed(self, block: bytes, first_line: int) -> Tables:
        cells = self._splitter.cells(block.decode().split("\n"), first_line)
        return self._read(cells) if len(cells) else Tables()

    def finish(self, tail: bytes, line: int) -> Tables:
        found = self.feed(tail, line)
        if not self._runs:
            raise LoadError(
                "CodeCarbon measured no GPU energy: no row has a gpu_energy and a date."
            )
        return found

    def _read(self, cells: Cells) -> Tables:
        spelled = {_key(name): name for name in cells.columns}
        columns = {key: cells.dense(name) for key, name in spelled.items()}
        durations_s, kwh, pue = (
            numbers(cells.dense(spelled.get(key, key)), "", {}).values
            for key in ("duration", "gpu_energy", "pue")
        )
        if (pue > 1).any():
            self.info.note("assumed", "CodeCarbon's energy includes the PUE, which was taken out.")
        energies_j = kwh * _JOULES_PER_KWH / np.where(pue > 0, pue, 1)
        stamps_s = self._stamps.read(columns["timestamp"])
        self._stamps.describe(self.info)
        usable = (
            (energies_j > 0) & (durations_s > 0) & np.isfinite(energies_j + durations_s + stamps_s)
        )
        note_lines(
            self.info, "skipped", "Rows with no GPU energy or no time.", cells.lines[~usable]
        )
        ids = cells.dense(spelled.get("run_id", "")).to_pylist()
        rows, facts = [], []
        for at in np.flatnonzero(usable).tolist():
            run_id, duration_s, energy_j = (ids[at] or "").strip(), durations_s[at], energies_j[at]
            run, after_gap = self._runs.get(run_id), False
            if run and (duration_s, energy_j) == (run.duration_s, run.energy_j):
                continue
            # A task's row counts that task alone, and a tracker may be started again.
            restarted = run and (duration_s <= run.duration_s or energy_j < run.energy_j)
            if run and not run_id:  # then only the start tells one run from the next
                restarted = (
                    restarted or abs(stamps_s[at] - duration_s - run.start_s) > 2 * _ROUNDING_S
                )
            if not run or restarted or "task_name" in columns:
                run, after_gap = self._start_run(stamps_s[at] - duration_s)
                self._runs[run_id] = run
                values = {"type": "mark", "run_id": run_id}
                text = f"CodeCarbon run {run_id[:8]} starts"
                facts.append(Fact("event", text, values, int(cells.lines[at]), run.start_s))
            power_w = (energy_j - run.energy_j) / (duration_s - run.duration_s)
            gpu = _GPU if not run.lane else f"{_GPU} {run.lane + 1}"
            self.info.gpus.setdefault(("", gpu), GpuInfo())
            rows.append((run.start_s + run.duration_s, gpu, power_w, after_gap))
            rows.append((run.start_s + duration_s, gpu, power_w, False))
            run.duration_s, run.energy_j = duration_s, energy_j
            self._lane_ends_s[run.lane] = max(self._lane_ends_s[run.lane], rows[-1][0])
        samples = table_of_rows(("time_s", "gpu", "power_w", "after_gap"), rows)
        if samples is not None:
            samples["is_mean"] = np.ones(len(rows), bool)
        return Tables(samples=samples, facts=facts)

    def _start_run(self, start_s: float) -> tuple[_TrackedRun, bool]:
        """Return a run on the first line that is free by then, and whether a pause precedes it."""
        for lane, end_s in enumerate(self._lane_ends_s):
            if start_s > end_s - _ROUNDING_S:
                return _TrackedRun(lane, max(start_s, end_s)), start_s > end_s
        if len(self._lane_ends_s) >= self._limits.series:
            raise LoadError(f"Over the limit of {self._limits.series:,} runs overlap in the file.")
        self._lane_ends_s.append(start_s)
        return _TrackedRun(len(self._lane_ends_s) - 1, start_s), False
