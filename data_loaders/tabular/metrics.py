"""Turns a table's rows into metrics."""

import re

import numpy as np
import pyarrow as pa

from wattline.data_loaders import names
from wattline.data_loaders.arrays import distinct, factorize
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.names import SeriesName, SeriesNamer
from wattline.data_loaders.tables import Durations, Labels, SourceInfo, Split, Table
from wattline.data_loaders.tabular.cells import (
    Cells,
    Floats,
    Ints,
    Mask,
    labels,
    note_lines,
    numbers,
    quantity,
)
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, POWER_UNITS, TIME_UNITS, words
from wattline.data_loaders.tabular.durations import is_duration, read_durations
from wattline.data_loaders.tabular.layout import TableLayout

# Ultralytics, Detectron2 and MMEngine report these from evaluation without saying so.
_EVALUATED = re.compile(
    r"(?:metrics|bbox|segm|keypoints|sem_seg|panoptic_seg|coco|pascal_voc)/(?!.*loss)"
    r"|accuracy/top\d",
    re.I,
)
_NO_ROWS = np.empty(0, np.int64)
_OUT_OF = {"/": 1.0}  # as in "3/30"
_BARE_UNITS = {"%": 1.0, "s": 1.0}  # which leave a series' name as it is
_OWN_UNIT = re.compile(r"[a-z]+/[a-z]+|db|fps|°?c|mhz|k?j|[gt]flops")


def default_split(key: str) -> Split:
    metric = names.metric_of(key)
    held_out = _EVALUATED.match(key) or (metric and metric.usual_split == "eval")
    return "eval" if held_out else "train"


def has_known_split(key: str) -> bool:
    """Whether a key is a framework's own name for an evaluation score."""
    return bool(_EVALUATED.match(key)) and not re.fullmatch(r"metrics/[a-z]+\d?", key)


def _conversions(unit: str) -> dict[str, float]:
    """The units that a column's cells may have, as multiples of that of its first number."""
    for family in (TIME_UNITS, MEMORY_UNITS, POWER_UNITS):
        if unit in family and unit != "b":  # `7B` counts parameters
            return {other: scale / family[unit] for other, scale in family.items()}
    return {unit: 1.0} if _OWN_UNIT.fullmatch(unit) else _BARE_UNITS


def metric_table(series: list[SeriesName], codes: Ints, **columns: np.ndarray) -> Table:
    """The metrics table, where `codes` gives each row's series."""
    texts = zip(SeriesName._fields, zip(*series, strict=True), strict=True)
    table: Table = {field: Labels(codes, values) for field, values in texts}
    order = ("rank", "value", "time_s", "step", "epoch", "line")
    return table | {key: columns[key] for key in order}


class MetricReader:
    def __init__(
        self, layout: TableLayout, thousands: str, info: SourceInfo, limits: Limits
    ) -> None:
        self._info = info
        self._layout, self._thousands, self._limits = layout, thousands, limits
        self._namer = SeriesNamer(limits, info)
        self._series: dict[SeriesName, int] = {}
        self._ranked: set[int] = set()
        self._wanted: dict[str, bool] = {}
        self._units: dict[str, str] = {}  # of each column's first number
        self._steps = _StepColumn()

    def wants(self, cells: Cells) -> bool:
        return any(self._is_metric(key) or is_duration(self._layout, key) for key in cells.columns)

    def read(
        self, cells: Cells, time_s: Floats, gpu_ranks: Ints | None
    ) -> tuple[Table | None, Durations]:
        """The metrics in some rows, and the durations that those rows state."""
        rows, codes, values = self._points(cells) or (_NO_ROWS, _NO_ROWS, np.empty(0))
        series = list(self._series)
        epoch = self._position(cells, "epoch")
        trains, evaluates = np.zeros((2, len(cells)), bool)
        of_training = np.array([one.split == "train" for one in series], bool)[codes]
        trains[rows[of_training]] = evaluates[rows[~of_training]] = True
        step = self._position(cells, "step")
        if "step" in self._layout.roles:
            step = self._steps.of_run(step, epoch, trains, "epoch" in self._layout.roles)
        rank = np.nan_to_num(self._position(cells, "rank"), nan=-1).clip(-1, 2**31 - 2).astype(int)
        if gpu_ranks is not None and "rank" not in self._layout.roles:
            rank = gpu_ranks
        self._ranked.update(distinct((codes << 32) + rank[rows]))
        names.check_series_count(len(self._ranked), self._limits)
        by_row = {"rank": rank, "time_s": time_s, "step": step, "epoch": epoch, "line": cells.lines}
        durations = read_durations(cells, self._thousands, by_row, trains, evaluates)
        if not len(rows):
            return None, durations
        places = {name: column[rows] for name, column in by_row.items()}
        return metric_table(series, codes, value=values, **places), durations

    def _points(self, cells: Cells) -> tuple[Ints, Ints, Floats] | None:
        """The row, series and value of every point, in file order."""
        keys = [key for key in cells.columns if self._is_metric(key)]
        evaluates, trains = self._splits(cells)
        parts: list[tuple[str, Split, Ints, Floats]] = []
        for key in keys:
            units = _conversions(self._unit(key, cells.columns[key]))
            values, present, damaged = numbers(cells.columns[key], self._thousands, units)
            if damaged.any():
                text = f"Cells of {key!r} that hold no number in a known unit were left empty."
                note_lines(self._info, "assumed", text, cells.lines[cells.rows_of(key)[damaged]])
            rows, values = cells.rows_of(key)[present], values[present]
            is_eval = evaluates[rows] if default_split(key) == "train" else ~trains[rows]
            by_split: dict[Split, Mask] = {"train": ~is_eval, "eval": is_eval}
            for split, own in by_split.items():
                if own.any():
                    parts.append((key, split, rows[own], values[own]))
        if not parts:
            return None
        # The first key gets the plain name, so sort them in a way that chunking cannot change.
        parts.sort(key=lambda part: (part[2][0], "test" in part[0], len(part[0]), part[0]))
        numbered = [self._code(key, split) for key, split, _, _ in parts]
        codes = np.repeat(numbered, [len(part[2]) for part in parts])
        rows = np.concatenate([part[2] for part in parts])
        order = np.argsort(rows * len(self._series) + codes, kind="stable")
        return rows[order], codes[order], np.concatenate([part[3] for part in parts])[order]

    def _unit(self, key: str, column: pa.Array) -> str:
        if key not in self._units and column.null_count < len(column):
            plain = pa.types.is_floating(column.type)
            texts = ["0"] if plain else labels(column.cast(pa.string()))[1]
            if first := next(filter(None, map(quantity, texts)), None):
                self._units[key] = first[1]
        return self._units.get(key, "")

    def _is_metric(self, key: str) -> bool:
        if key not in self._wanted:
            self._wanted[key] = self._layout.is_metric(key)
        return self._wanted[key]

    def _code(self, key: str, split: Split) -> int:
        name, unit = re.sub(r"\s*[(\[]%[)\]]", "", key), self._units.get(key, "")
        if unit in _conversions(unit) and unit not in (*_BARE_UNITS, *words(key)):
            name += f" {unit}"
        stated = "split" in self._layout.roles or has_known_split(key)
        series = self._namer.name(name, split, self._layout.per, stated)
        return self._series.setdefault(series, len(self._series))

    def _splits(self, cells: Cells) -> tuple[Mask, Mask]:
        codes, texts = labels(cells.dense(self._layout.roles.get("split", "")))
        splits = np.array([names.split_of(text) or "" for text in texts])
        return (splits == "eval")[codes], (splits == "train")[codes]

    def _position(self, cells: Cells, role: str) -> Floats:
        if role not in self._layout.roles:
            return np.full(len(cells), np.nan)
        values = numbers(cells.dense(self._layout.roles[role]), self._thousands, _OUT_OF).values
        return np.where(np.isfinite(values), values, np.nan)


class _StepColumn:
    """Turns a table's step column into the training step of the whole run."""

    def __init__(self) -> None:
        self._offsets: dict[float, float] = {}  # by epoch, where the counter starts again
        self._step = self._epoch = self._run_step = np.nan  # of the last training row

    def of_run(self, step: Floats, epoch: Floats, trains: Mask, has_epochs: bool) -> Floats:
        rows = np.flatnonzero(trains & ~np.isnan(step))
        steps, epochs = np.append(self._step, step[rows]), np.append(self._epoch, epoch[rows])
        whole = np.floor(epochs)
        for at in np.flatnonzero(np.diff(whole) > 0).tolist():
            offset = self._offsets.get(whole[at], 0.0)
            if steps[at + 1] < steps[at]:
                offset += steps[at] + (steps[at + 1] == 0)
            if offset:
                self._offsets.setdefault(whole[at + 1], offset)
        if self._offsets:
            codes, found = factorize(np.floor(epoch))
            step = step + np.array([self._offsets.get(it, 0.0) for it in found])[codes]
        previous = np.searchsorted(rows, np.arange(len(step)), side="right")
        run_steps = np.append(self._run_step, step[rows])
        self._step, self._epoch, self._run_step = steps[-1], epochs[-1], run_steps[-1]
        reached = run_steps[previous]
        same_epoch = np.isnan(epoch) | (epoch == epochs[previous])
        counts_its_own = has_epochs & ~trains & same_epoch & (step < reached)
        return np.where(np.isnan(step) | counts_its_own, reached, step)
