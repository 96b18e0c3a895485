"""CodeCarbon's emissions.csv, whose rows are running totals and not samples.

`gpu_energy` is the kWh of all tracked GPUs since the run began, times the PUE. `gpu_power` is a
mean or a last reading, by version, and is not read. The CPU's and the RAM's columns are alike.
"""

from dataclasses import dataclass, field

import numpy as np

from wattline.columns.arrays import Floats
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.dialect import Dialect
from wattline.data_loaders.formats.means import MeansParser
from wattline.data_loaders.formats.splitter import Splitter
from wattline.data_loaders.names import words
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import Fact, SourceInfo
from wattline.data_loaders.tabular.cells import note_lines, numbers

_COLUMNS = ("timestamp", "run_id", "duration", "pue", "gpu_energy", "cpu_energy", "ram_energy")
_PREFIXES = ("", "cpu ", "ram ")  # of the names under which the three energies are stored
_JOULES_PER_KWH = 3.6e6
_ROUNDING_S = 2.0  # stamps are whole seconds, and written a moment after the duration is taken
_NO_POWER = "CodeCarbon measured no energy: no row has both an energy and a date."
_ESTIMATE = (
    "CodeCarbon estimates the RAM's energy from its size. It measures the CPU's only where it can"
    " read a sensor, and otherwise estimates it from the rated power; its file does not say which."
)
_TOTALS_ONLY = (
    "CodeCarbon logs totals, not samples. The energy is its count for all GPUs together. The curve"
    " is only the mean power between rows, so there is no peak, and the energy of a shorter span"
    " is an estimate."
)


@dataclass
class _TrackedRun:
    """One `run_id`, as of its latest row."""

    gpu: str  # "total", "total 2" and so on: runs that overlap are drawn as lines of their own
    start_s: float
    duration_s: float = 0.0
    energy_j: Floats = field(default_factory=lambda: np.zeros(len(_PREFIXES)))


def is_codecarbon(names: list[str]) -> bool:
    return {"timestamp", "duration", "gpu_energy", "emissions"} <= set(map(column_key, names))


def column_key(name: str) -> str:
    return "_".join(words(name))


class CodeCarbonParser(MeansParser):
    """Turns the rise in energy between two rows of one run into a span of mean power."""

    def __init__(self, dialect: Dialect, context: ReadContext) -> None:
        super().__init__(SourceInfo("CodeCarbon totals"), _TOTALS_ONLY, _NO_POWER)
        self._splitter, self._limits = Splitter(dialect, self.info), context.limits
        self._stamps = StampReader(context, "table")
        self._runs: dict[str, _TrackedRun] = {}
        self._run_ends_s: dict[str, float] = {}  # by `_TrackedRun.gpu`
        self.info.host.estimate = _ESTIMATE

    def read(self, lines: list[str], first_line: int) -> None:
        if not len(cells := self._splitter.cells(lines, first_line)):
            return
        spelled = {column_key(name): name for name in cells.columns}
        stamps, ids, *figures = (cells.dense(spelled.get(it, it)) for it in _COLUMNS)
        durations_s, pue, *kwh = (numbers(it, "", {}).values for it in figures)
        if (pue > 1).any():
            self.info.note("assumed", "CodeCarbon's energy includes the PUE, which was taken out.")
        energies_j = (np.fmax(kwh, 0) * _JOULES_PER_KWH / np.where(pue > 0, pue, 1)).T
        stamps_s = self._stamps.read(stamps)
        self._stamps.describe(self.info)
        starts_s = stamps_s - durations_s
        totals_j = energies_j.sum(axis=1)
        usable = (totals_j > 0) & (durations_s > 0) & np.isfinite(totals_j + starts_s)
        note_lines(self.info, "skipped", "Rows with no energy or no time.", cells.lines[~usable])
        for at, line in zip(np.flatnonzero(usable), cells.lines[usable].tolist(), strict=True):
            run_id = (ids[at].as_py() or "").strip()
            run, gap = self._runs.get(run_id), False
            start_s, duration_s, energy_j = starts_s[at], durations_s[at], energies_j[at]
            if run and (duration_s, *energy_j) == (run.duration_s, *run.energy_j):
                continue
            # A task's row counts that task alone, and a tracker may be started again.
            restarted = run and (duration_s <= run.duration_s or totals_j[at] < run.energy_j.sum())
            # With no ids, only the start tells one run from the next.
            moved = run and not run_id and abs(start_s - run.start_s) > 2 * _ROUNDING_S
            if not run or restarted or moved or "task_name" in spelled:
                run, gap = self._start_run(start_s)
                self._runs[run_id] = run
                values = {"type": "mark", "run_id": run_id}
                text = f"CodeCarbon run {run_id[:8]} starts"
                self.found.facts.append(Fact("event", text, values, line, run.start_s))
            energy_j = np.maximum(energy_j, run.energy_j)  # a cell may be empty
            power_w = (energy_j - run.energy_j) / (duration_s - run.duration_s)
            from_s, to_s = run.start_s + run.duration_s, run.start_s + duration_s
            for part in np.flatnonzero(energy_j):
                self.add_span(_PREFIXES[part] + run.gpu, from_s, to_s, power_w[part], gap)
            self._run_ends_s[run.gpu] = max(to_s, self._run_ends_s.get(run.gpu, to_s))
            run.duration_s, run.energy_j = duration_s, energy_j

    def _start_run(self, start_s: float) -> tuple[_TrackedRun, bool]:
        """Put a new run on the first chart line that is free. Also say if a pause precedes it."""
        for gpu, end_s in self._run_ends_s.items():
            if start_s > end_s - _ROUNDING_S:
                return _TrackedRun(gpu, max(start_s, end_s)), start_s > end_s
        if (count := len(self._run_ends_s)) >= self._limits.series:
            raise LoadError(f"Over the limit of {self._limits.series:,} runs overlap in the file.")
        return _TrackedRun(f"total {count + 1}" if count else "total", start_s), False
