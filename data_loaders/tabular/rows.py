"""Turns rows of named cells into tables, whichever format they came from."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from wattline.columns.column import Floats, Ints, Mask
from wattline.data_loaders.clock_steps import ClockSteps
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import Extracted, SourceInfo, Tables
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import Cells, is_missing, labels, note_lines
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.host_power import HostReader
from wattline.data_loaders.tabular.layout import find_layout
from wattline.data_loaders.tabular.long_form import find_long_form, pivot
from wattline.data_loaders.tabular.markers import PhaseReader
from wattline.data_loaders.tabular.metrics import MetricReader
from wattline.data_loaders.tabular.poll_pattern import PollPattern, find_poll_pattern
from wattline.data_loaders.tabular.readings import ANY_GPU
from wattline.data_loaders.tabular.samples import MARKER_ROW, NO_GPU, SampleReader
from wattline.data_loaders.tabular.time_column import ClockReader

CUT_OFF = "The last line is cut off."


class UnknownColumnsError(LoadError):
    """A table in which the matcher finds nothing to read."""


class RowReader:
    """Turns cells into samples, phases and metrics. The `first` rows decide each column's use."""

    def __init__(
        self,
        first: Cells,
        info: SourceInfo,
        context: ReadContext,
        *,
        thousands: str = ",",
        has_header: bool = True,
        plain_units: bool = False,
        any_metrics: bool = False,
    ) -> None:
        """With `any_metrics`, numbers under unknown names are curves if the rows have a time."""
        self._info, self._context = info, context
        columns.check_width(len(first.columns), context.limits)
        self.long_form = find_long_form(TableHead(first, thousands, info, context))
        first = _with_late_columns(pivot(first, self.long_form, context.limits), context)
        head = TableHead(first, thousands, info, context)
        self.layout = layout = find_layout(head, has_header, plain_units)
        self._seen = set(head.names)
        self._describe_metrics(head, any_metrics or self.long_form is not None)

        self._clock = None
        if layout.time:
            stamp = " ".join(text for name in layout.time.names for text in head.texts(name)[:1])
            self._clock = ClockReader(layout.time, stamp, thousands, info, context)
        by_time = layout.readings and not self.long_form  # fields may come one after another
        self._steps = ClockSteps(context, "table", "readings" if by_time else "other")
        polls = self._find_poll_pattern(head)
        self._samples = SampleReader(layout, polls, thousands, info, context)
        self._several_gpus = (
            polls.count > 1 or len(set(head.texts(layout.roles.get("gpu", ""))) - {"-1"}) > 1
        )
        self._host = HostReader(layout.host_parts, layout.roles.get("host", ""), thousands, info)
        self._metrics = MetricReader(layout, thousands, info, head, context.path)
        self._markers = PhaseReader(False, info, context)
        self._phases = PhaseReader(True, info, context)
        self._end_s = -np.inf
        self._found_any = False
        if (layout.readings or layout.host_parts) and not layout.time:
            self._explain_no_time()

    def read(self, cells: Cells) -> Tables:
        if not len(cells):
            return Tables()
        cells = pivot(cells, self.long_form, self._context.limits)
        self._check_new_columns(cells)
        time_s = self._clock.read(cells) if self._clock else np.full(len(cells), np.nan)
        timed = ~np.isnan(time_s) if self._clock else np.ones(len(cells), bool)
        if self.layout.readings:
            gpus = self._samples.identify(cells, time_s, timed)
        else:
            gpus = np.where(timed, 0, NO_GPU)
        if self._clock:
            readings = partial(self._samples.first_reading, cells) if self.layout.readings else None
            time_s = self._steps.undo(time_s, gpus, cells.lines, self._info.clock, readings)
            self._steps.describe(self._info)
        place_s, interval_s = time_s, self._context.choices.interval_s
        if not self._clock and (self.layout.readings or self.layout.host_parts):
            place_s = self._samples.count(gpus) * (interval_s or 1)
            time_s = place_s if interval_s else time_s
        samples = self._samples.read(cells, place_s, gpus) if self.layout.readings else None
        self._end_s = max(self._end_s, float(np.fmax.reduce(place_s, initial=-np.inf)))
        found = self._read_phases(cells, place_s, timed, gpus)
        found.samples, found.host_samples = samples, self._host.read(cells, time_s)
        if self._metrics.wants(cells):
            ranks = self._samples.rank_of(gpus) if self._several_gpus else None
            found.numbers = self._metrics.read(cells, time_s, ranks)
        self._note_unplaced(cells, timed, gpus, found.numbers)
        return self._track_output(found)

    def finish(self, last: Tables, may_be_empty: bool = False) -> Tables:
        """End the source, adding to the tables of its last line."""
        self._steps.finish()
        self._samples.finish()
        ended = [*self._markers.finish(self._end_s), *self._phases.finish(self._end_s)]
        found = self._track_output(_joined(last, *ended))
        if not (self._found_any or may_be_empty):
            notes = self._info.notes.values()
            causes = [it.text for kind in ("skipped", "warning") for it in notes if it.kind == kind]
            message = " ".join(["No row of the table has a value to read.", *causes[:1]])
            raise LoadError(message, self._info.preview)
        return found

    def _track_output(self, found: Tables) -> Tables:
        self._info.open_intervals = [
            *self._markers.open_intervals(self._end_s),
            *self._phases.open_intervals(self._end_s),
        ]
        frames = found.samples, found.host_samples, found.intervals
        self._found_any |= any(frame is not None for frame in frames)
        self._found_any |= bool(_metric_rows(found.numbers))
        self._found_any |= bool(found.facts or self._info.open_intervals)
        return found

    def _read_phases(self, cells: Cells, time_s: Floats, timed: Mask, gpus: Ints) -> Tables:
        roles = self.layout.roles
        name = roles.get("marker") or roles.get("phase")
        if name is None:
            return Tables()
        codes, texts = labels(cells.dense(name))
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
        return _joined(
            found, self._phases.read(time_s[rows], codes[rows], texts, cells.lines[rows])
        )

    def _note_unplaced(
        self, cells: Cells, timed: Mask, gpus: Ints, numbers: Extracted | None
    ) -> None:
        lost = gpus == NO_GPU
        for name, text in filter(None, (it.rows for it in self.layout.host_parts.values())):
            lost &= ~cells.where(name, text.__eq__)
        if not lost.any() or not (self.layout.readings or "marker" in self.layout.roles):
            return
        for rows in _metric_rows(numbers):
            lost[rows] = False
        for rows, cause in ((lost & ~timed, "no readable time"), (lost & timed, "no GPU")):
            note_lines(self._info, "skipped", f"Rows with {cause}.", cells.lines[rows])

    def _check_new_columns(self, cells: Cells) -> None:
        new = [name for name in cells.columns if name not in self._seen]
        self._seen.update(new)
        columns.check_width(len(self._seen), self._context.limits)
        if late := {
            name: cells.columns[name][0].as_py() for name in new if self.layout.lacks(name)
        }:
            raise Reread(late_columns={**self._context.hints.get("late_columns", {}), **late})

    def _describe_metrics(self, head: TableHead, any_metrics: bool) -> None:
        layout = self.layout
        metrics = [name for name in head.names if layout.is_metric(name)]
        if metrics:
            self._info.preview.detected["metrics"] = ", ".join(metrics[:50])
        placed = {"step", "epoch", "rank"} & set(layout.roles) or (any_metrics and layout.time)
        trains = metrics and (placed or any(map(columns.names_curve, metrics)))
        if not (layout.reading_names() or "marker" in layout.roles or trains or layout.metrics):
            hint = ""
            if any(columns.is_host_power(name, head.names) for name in head.names):
                hint = " Of the host, only the CPU package and the RAM are read, as `cpu_energy_j`."
            raise UnknownColumnsError(
                f"No GPU reading or training metric was recognised among the columns"
                f" {head.listed()}.{hint} Choose the columns to read."
                if head.names
                else "The file has no record with a GPU reading or a training metric.",
                self._info.preview,
            )

    def _find_poll_pattern(self, head: TableHead) -> PollPattern:
        roles = self.layout.readings.get(ANY_GPU)
        if not roles or "gpu" in self.layout.roles:
            return PollPattern()
        several_hosts = len(set(head.texts(self.layout.roles.get("host", "")))) > 1
        trains = "metrics" in self._info.preview.detected
        if (self.long_form or several_hosts or trains) and not head.choices.gpu_count:
            return PollPattern()
        time_s = (
            copy.deepcopy(self._clock).read(head.cells) if self._clock and len(head.cells) else None
        )
        roles_that_cycle = ("power_w", "memory_mib", "temperature_c")
        polls = find_poll_pattern(
            head, time_s, [roles[role][0].name for role in roles_that_cycle if role in roles]
        )
        self._info.preview.detected["gpu_count"] = str(polls.count)
        return polls

    def _explain_no_time(self) -> None:
        if interval_s := self._context.choices.interval_s:
            self._info.clock = "relative"
            self._info.note("assumed", f"Samples are {interval_s:g} s apart, as you gave it.")
        else:
            text = "The file has no time column. Give the interval between samples to get energy."
            self._info.note("warning", text)


def _metric_rows(numbers: Extracted | None) -> list[Ints]:
    """Return the rows of each metric column that has any."""
    return [
        numbers.rows[id_, at]
        for id_, at in (numbers.values if numbers else ())
        if numbers and numbers.templates[id_].numbers[at].given == "curve"
    ]


def _with_late_columns(first: Cells, context: ReadContext) -> Cells:
    """Add the columns that an earlier reading met only after the head, each with one cell."""
    late = context.hints.get("late_columns", {})
    late = {name: cell for name, cell in late.items() if name not in first.columns}
    cells = {name: pa.array([cell], pa.string()) for name, cell in late.items()}
    rows = dict.fromkeys(late, np.array([len(first) - 1]))
    return Cells(first.lines, first.columns | cells, first.rows | rows) if len(first) else first


def _joined(first: Tables, *others: Tables) -> Tables:
    """Return `first` with the intervals and facts of the others added."""
    if frames := [it.intervals for it in (first, *others) if it.intervals is not None]:
        first.intervals = pd.concat(frames, ignore_index=True) if frames[1:] else frames[0]
    first.facts += [fact for found in others for fact in found.facts]
    return first
