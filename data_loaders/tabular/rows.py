"""Turns rows of named cells into tables, whichever format they came from."""

import copy

import numpy as np
import pandas as pd
import pyarrow as pa

from wattline.columns.arrays import Floats, Ints, Mask
from wattline.data_loaders.clock_steps import ClockSteps
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import LABELS, Cells, is_missing, note_lines
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.host_power import read_host
from wattline.data_loaders.tabular.layout import MARKER_GPU, find_layout
from wattline.data_loaders.tabular.markers import PhaseReader
from wattline.data_loaders.tabular.metrics import MetricReader, is_duration
from wattline.data_loaders.tabular.readings import ANY_GPU
from wattline.data_loaders.tabular.samples import (
    MARKER_ROW,
    NO_GPU,
    SampleReader,
    says_who_uses_gpu,
)
from wattline.data_loaders.tabular.unnamed import PollPattern, find_poll_pattern

CUT_OFF = "The last line is cut off."
_NO_TIME = "The file has no time column. Give the interval between samples to get energy."
_CYCLING = ("power_w", "memory_mib", "temperature_c")  # these differ most between GPUs


class UnknownColumnsError(LoadError):
    """A table in which the matcher finds nothing to read."""


class RowReader:
    """Turns cells into samples, phases and metrics. The `first` rows decide each column's use."""

    def __init__(
        self, first: Cells, info: SourceInfo, context: ReadContext, any_metrics: bool = False
    ) -> None:
        """With `any_metrics`, numbers under unknown names are curves if the rows have a time."""
        self._info, self._context = info, context
        columns.check_width(len(first.columns), context.limits)
        head = TableHead(first, info, context)
        self.long_form = _find_long_form(head)
        if self.long_form or "late_columns" in context.hints:
            head = TableHead(_with_late_columns(self._pivot(first), context), info, context)
        self.layout = layout = find_layout(head)
        self._seen = set(head.names)
        self._check_metrics(head, any_metrics or bool(self.long_form))

        by_time = layout.readings and not self.long_form  # fields may come one after another
        self._steps = ClockSteps(context, "table", "readings" if by_time else "other")
        polls = self._find_poll_pattern(head)
        self._samples = SampleReader(head, layout, polls)
        gpus = set(head.texts(layout.roles.get("gpu", ""))) - {MARKER_GPU}
        self._several_gpus = max(polls.count, len(gpus)) > 1
        self._metrics = MetricReader(head, layout)
        self._markers, self._phases = (PhaseReader(it, info, context) for it in (False, True))
        self._end_s, self._found_any = -np.inf, False
        self._counts_rows = bool(layout.readings or layout.host_parts) and not layout.time
        if self._counts_rows and (interval_s := context.choices.interval_s):
            info.clock = "relative"
            info.note("assumed", f"Samples are {interval_s:g} s apart, as you gave it.")
        elif self._counts_rows:
            info.note("warning", _NO_TIME)

    def column_types(self, names: list[str]) -> dict[str, pa.DataType]:
        """Return those of these columns that are read, each with the type that suits its use."""
        layout, (fields, values) = self.layout, self.long_form or ("", "")
        numbers = {*layout.reading_names(), *filter(layout.is_metric, names)}
        numbers |= {name for name in names if is_duration(layout, name)}
        labels = {fields, *layout.throttle_bits, *filter(says_who_uses_gpu, names)}
        labels |= {it.rows[0] for it in layout.host_parts.values() if it.rows}
        for role, name in layout.roles.items():
            (numbers if role in ("step", "epoch", "rank") else labels).add(name)
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(labels, LABELS)
        if time := layout.time:
            own = pa.float64() if time.scale else time.iso_type or pa.string()
            types |= {it: own if types.get(it, own) == own else pa.string() for it in time.names}
        types |= dict.fromkeys({values} | (numbers & labels), pa.string())  # text serves any use
        return {name: types[name] for name in names if name in types}

    def read(self, cells: Cells) -> Tables:
        if not len(cells):
            return Tables()
        cells, layout = self._pivot(cells), self.layout
        self._check_new_columns(cells)
        time_s = layout.time.read(cells) if layout.time else np.full(len(cells), np.nan)
        timed = ~np.isnan(time_s) if layout.time else np.ones(len(cells), bool)
        gpus = self._samples.identify(cells, time_s, timed)
        parts = self._samples.readings(cells, gpus)
        if layout.time:
            first = parts[0].get("power_w", next(iter(parts[0].values()))) if parts else None
            time_s = self._steps.undo(time_s, gpus, cells.lines, self._info, first)
        place_s, interval_s = time_s, self._context.choices.interval_s
        if self._counts_rows:
            place_s = self._samples.count(gpus) * (interval_s or 1)
            time_s = place_s if interval_s else time_s
        self._end_s = max(self._end_s, float(np.fmax.reduce(place_s, initial=-np.inf)))
        samples = self._samples.table(cells, place_s, parts)
        found = self._read_phases(cells, place_s, timed, gpus)
        found.samples, hosts = samples, layout.roles.get("host", "")
        found.host_samples = read_host(layout.host_parts, hosts, cells, time_s, self._info)
        is_point = np.zeros(len(cells), bool)
        if self._metrics.wants(cells):
            ranks = self._samples.rank_of(gpus) if self._several_gpus else None
            found.numbers, is_point = self._metrics.read(cells, time_s, ranks)
        self._found_any |= bool(is_point.any())
        self._note_unplaced(cells, timed, (gpus == NO_GPU) & ~is_point)
        return self._track_output(found)

    def finish(self, last: Tables, may_be_empty: bool = False) -> Tables:
        """End the source, adding to the tables of its last line."""
        self._steps.finish()
        self._samples.checks.finish()
        ended = [*self._markers.finish(self._end_s), *self._phases.finish(self._end_s)]
        found = self._track_output(_joined(last, *ended))
        if not (self._found_any or may_be_empty):
            notes = self._info.notes.values()
            causes = [it.text for kind in ("skipped", "warning") for it in notes if it.kind == kind]
            message = " ".join(["No row of the table has a value to read.", *causes[:1]])
            raise LoadError(message, self._info.preview)
        return found

    def _pivot(self, cells: Cells) -> Cells:
        return cells.pivot(*self.long_form, self._context.limits) if self.long_form else cells

    def _track_output(self, found: Tables) -> Tables:
        opened = self._markers.still_open(self._end_s) + self._phases.still_open(self._end_s)
        self._info.open_intervals = opened
        frames = found.samples, found.host_samples, found.intervals
        self._found_any |= any(it is not None for it in frames) or bool(found.facts or opened)
        return found

    def _read_phases(self, cells: Cells, time_s: Floats, timed: Mask, gpus: Ints) -> Tables:
        roles = self.layout.roles
        if not (name := roles.get("marker") or roles.get("phase")):
            return Tables()
        codes, texts = cells.labels(name)
        is_marker = gpus == MARKER_ROW
        if "marker" in roles or (gpus == NO_GPU).any():
            filled = np.array([not is_missing(text) for text in texts])[codes] & timed
            is_marker |= filled if "marker" in roles else filled & (gpus == NO_GPU)
            gpus[is_marker & (gpus == NO_GPU)] = MARKER_ROW
        rows = np.flatnonzero(is_marker)
        found = self._markers.read(time_s[rows], codes[rows], texts, cells.lines[rows])
        if "marker" in roles or self.layout.has_marker_rows:
            return found
        rows = np.flatnonzero(gpus == 0)  # the GPUs share their phases
        phases = self._phases.read(time_s[rows], codes[rows], texts, cells.lines[rows])
        return _joined(found, phases)

    def _note_unplaced(self, cells: Cells, timed: Mask, lost: Mask) -> None:
        for name, text in filter(None, (it.rows for it in self.layout.host_parts.values())):
            lost &= ~cells.where(name, text.__eq__)
        if lost.any() and (self.layout.readings or "marker" in self.layout.roles):
            for rows, cause in ((lost & ~timed, "no readable time"), (lost & timed, "no GPU")):
                note_lines(self._info, "skipped", f"Rows with {cause}.", cells.lines[rows])

    def _check_new_columns(self, cells: Cells) -> None:
        new = [name for name in cells.columns if name not in self._seen]
        self._seen.update(new)
        columns.check_width(len(self._seen), self._context.limits)
        lacking = [name for name in new if self.layout.lacks(name, cells)]
        if late := {name: cells.columns[name][0].as_py() for name in lacking}:
            raise Reread(late_columns={**self._context.hints.get("late_columns", {}), **late})

    def _check_metrics(self, head: TableHead, any_metrics: bool) -> None:
        """Show which columns are metrics, and refuse a table that has nothing to read."""
        layout = self.layout
        if metrics := [name for name in head.names if layout.is_metric(name)]:
            self._info.preview.detected["metrics"] = ", ".join(metrics[:50])
        placed = {"step", "epoch", "rank"} & set(layout.roles) or (any_metrics and layout.time)
        trains = metrics and (placed or any(map(columns.names_curve, metrics)))
        if layout.reading_names() or "marker" in layout.roles or trains or layout.metrics:
            return
        listed = ", ".join(repr(it[:40]) for it in head.names[:12]) + "…" * (len(head.names) > 12)
        text = f"No GPU reading or training metric was recognised among the columns {listed}."
        if any(columns.is_host_power(name, head.names) for name in head.names):
            text += " Of the host, only the CPU package and the RAM are read, as `cpu_energy_j`."
        empty = "The file has no record with a GPU reading or a training metric."
        text = f"{text} Choose the columns to read." if listed else empty
        raise UnknownColumnsError(text, self._info.preview)

    def _find_poll_pattern(self, head: TableHead) -> PollPattern:
        layout, roles = self.layout, self.layout.readings.get(ANY_GPU)
        several_hosts = head.varies(layout.roles.get("host", ""))
        is_plain = not (self.long_form or several_hosts or "metrics" in self._info.preview.detected)
        if not roles or "gpu" in layout.roles or not (is_plain or head.choices.gpu_count):
            return PollPattern()
        clock = copy.deepcopy(layout.time) if len(head.cells) else None
        names = [roles[role][0].name for role in _CYCLING if role in roles]
        polls = find_poll_pattern(head, clock.read(head.cells) if clock else None, names)
        self._info.preview.detected["gpu_count"] = str(polls.count)
        return polls


def _find_long_form(head: TableHead) -> tuple[str, str] | None:
    """If each row has one value, return the column that says of what, and that of the values."""
    fields = [name for name in head.labelled("field") if not head.is_numeric(name)]
    values = head.labelled("value")
    chosen = head.choices.power, head.choices.memory, *(head.choices.metrics or ())
    return (fields[0], values[0]) if fields and values and values[0] not in chosen else None


def _with_late_columns(first: Cells, context: ReadContext) -> Cells:
    """Add the columns that an earlier reading met only after the head, each with one cell."""
    late = context.hints.get("late_columns", {}) if len(first) else {}
    cells = {it: pa.array([late[it]], pa.string()) for it in late if it not in first.columns}
    rows = dict.fromkeys(cells, np.array([len(first) - 1]))
    return Cells(first.lines, first.columns | cells, first.rows | rows, first.thousands)


def _joined(first: Tables, *others: Tables) -> Tables:
    """Return `first` with the intervals and facts of the others added."""
    if frames := [it.intervals for it in (first, *others) if it.intervals is not None]:
        first.intervals = pd.concat(frames, ignore_index=True) if frames[1:] else frames[0]
    first.facts += [fact for found in others for fact in found.facts]
    return first
