"""Reads a text log block by block: layouts first, then positions, series, times and phases."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wattline.data_loaders.arrays import factorize
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, Per, SourceInfo, Split, Tables, joined
from wattline.data_loaders.tabular.cells import note_lines
from wattline.data_loaders.tabular.rows import CUT_OFF
from wattline.data_loaders.text.bars import ProgressBars
from wattline.data_loaders.text.block import Flags, Floats, ForwardFill, Ints, LineBlock, place
from wattline.data_loaders.text.clock import LogClock
from wattline.data_loaders.text.corrected import add_plotted, correct_phases
from wattline.data_loaders.text.durations import DurationFinder
from wattline.data_loaders.text.echoes import EchoFilter
from wattline.data_loaders.text.events import EventFinder, bound_errors
from wattline.data_loaders.text.grammar import TOO_LONG
from wattline.data_loaders.text.layout import LineLayout, Span
from wattline.data_loaders.text.one_offs import OneOffFinder
from wattline.data_loaders.text.pattern import compile_pattern, match_rows
from wattline.data_loaders.text.phases import PHASES, PhaseInference, PhaseLines, gives_result
from wattline.data_loaders.text.recognition import FrameworkRecognition
from wattline.data_loaders.text.repeats import RepeatFinder
from wattline.data_loaders.text.row_labels import RowLabels
from wattline.data_loaders.text.sections import Sections
from wattline.data_loaders.text.series import Positions, SeriesCollector
from wattline.data_loaders.text.steps import StatedPositions, StepCounter
from wattline.data_loaders.text.tail import is_cut_off
from wattline.data_loaders.text.titles import note_titles
from wattline.data_loaders.text.unread import UnreadFinder
from wattline.recorder.folder import is_output_log

_UNNAMED = "Text log"
_PREPROCESS = "fairseq preprocess"
_PREVIEW_ROWS, _PREVIEW_CHARS = 8, 400
_RECENT_LINES, _RECENT_CHARS = 50, 2_000
_MAX_RANK = 2**20
_TAKEN_AS_EVAL = (
    "Some lines do not say train or eval. Their metrics suggest eval, so they count as eval."
)
_INHERITED = "Metric lines with no stamp of their own take the last stamp above them."


class TextParser(Parser):
    def __init__(self, context: ReadContext) -> None:
        self._choices = context.choices
        self.info = SourceInfo(_UNNAMED)
        if self._choices.pattern:
            compile_pattern(self._choices.pattern)
            self.info.format = "Text log, read by a pattern"
        self._sections = Sections(context, self.info)
        self._recognition = FrameworkRecognition(context)
        self._echoes = EchoFilter(context)
        self._labels = RowLabels(context, self.info)
        self._steps = StepCounter(self.info)
        self._repeats = RepeatFinder(context, self.info)
        self._bars = ProgressBars(context, self.info)
        self._one_offs = OneOffFinder(context, self.info)
        self._series = SeriesCollector(context, self.info)
        self._clock = LogClock(context, self.info)
        self._phases = PhaseInference(self.info)
        self._durations = DurationFinder()
        self._events = EventFinder()
        self._unread = UnreadFinder(self.info)
        self._named_as_output = is_output_log(context.path)
        self._is_recording = False  # a recorded job need not print any metric
        self._carry = ForwardFill()
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._first_lines: list[str] = []
        self._first_metric_lines: list[str] = []
        self._has_facts = False

    def feed(self, block: bytes, first_line: int) -> Tables:
        if not block:
            return Tables()
        lines = LineBlock(block, first_line)
        self.info.simulated |= any("wattline: simulated" in shape for shape in lines.shapes)
        if self._choices.pattern:
            (layouts, ids), facts = match_rows(self._choices.pattern, lines), []
        else:
            layouts, ids = self._recognition.layouts(lines.shapes), lines.shape_ids.copy()
            facts = self._sections.read(lines, layouts, ids)
            self._echoes.apply(layouts, ids)
            self._labels.apply(lines, layouts, ids)
            self._one_offs.silence(lines, layouts, ids)
            add_plotted(lines, layouts, ids, self._choices.plots or ())
            self._unread.read(lines, layouts, ids)
            note_titles(self.info.titles, lines, layouts, ids)
        stamps = (it.stamp.style for it in layouts if it.stamp)
        self._is_recording |= self._named_as_output and "recorded" in stamps
        tables = self._read(lines, *self._fill_in_splits(layouts, ids))
        tables.facts = sorted(facts + tables.facts, key=lambda fact: fact.line)
        self._keep_facts(tables.facts)
        self._unread.publish(self._series.lengths)
        return tables

    def finish(self, tail: bytes, line: int) -> Tables:
        tables = Tables()
        if tail.strip(b"\0 \t\r"):
            last = LineBlock(tail.rstrip(b"\0\r") + b"\n", line)
            if is_cut_off(last.text(len(last) - 1)[:_RECENT_CHARS], self._recent):
                self.info.note("skipped", CUT_OFF, [line])
            else:
                tables = self.feed(tail + b"\n", line)
        self._one_offs.finish(self._series.lengths)
        self._clock.choose(max(self._series.lengths.values(), default=0), math.inf)
        self._clock.describe()
        if config := self._sections.close(at_end=True):
            tables.facts.append(config)
        self._keep_facts(tables.facts)
        self._phases.close()
        tables.intervals = joined(tables.intervals, self._phases.take())
        if cause := self._refusal():
            raise LoadError(cause, self.info.preview)
        return tables

    def _refusal(self) -> str | None:
        found = self._series.lengths
        if found and not any(map(self._series.is_chosen, found)):
            names = ", ".join(list(dict.fromkeys(series.name for series in found))[:20])
            return f"None of the chosen metrics is in this log. It has {names}."
        if self._choices.pattern and not found:
            return "The pattern matches no line with a number in a metric's group."
        if found or self._has_facts or self._is_recording:
            return None
        if unread := self.info.preview.unread:
            return (
                f"No metric was recognised, but {unread[0].count:,} lines such as "
                f"“{unread[0].example[:80]}” have a number that changes. "
                "Plot it from the Files tab, or give a pattern for the lines."
            )
        return (
            "The file is text, but no metric, configuration or GPU reading was found in it. "
            "If it has metrics, give a pattern for its lines."
        )

    def _keep_facts(self, facts: list[Fact]) -> None:
        self._has_facts |= bool(facts)
        preprocessed = any(it.kind == "dataset" or "srcdict" in it.values for it in facts)
        if self.info.format == _UNNAMED and preprocessed:
            self.info.format = _PREPROCESS

    def _fill_in_splits(
        self, layouts: list[LineLayout], ids: Ints
    ) -> tuple[list[LineLayout], Ints]:
        """Give each value a split and a `per`, from the lines above if its own has none."""
        sets = [PHASES.index(it.sets_split) if it.sets_split else np.nan for it in layouts]
        split = np.nan_to_num(self._carry("split", np.array(sets, float)[ids]), nan=2)
        is_summary = [
            float(bool(it.values or not it.counter)) if it.epoch or it.counter else np.nan
            for it in layouts
        ]
        summary = np.nan_to_num(self._carry("summary", np.array(is_summary)[ids]))
        ids, variants = factorize(ids * 6 + (split * 2 + summary).astype(np.int64))
        splits: tuple[Split | None, ...] = ("train", "eval", None)
        settled = [
            _with_splits(
                self._repeats.mark(layouts[it // 6]),
                splits[it % 6 // 2],
                "epoch" if it % 2 else "step",
            )
            for it in variants
        ]
        return settled, ids

    def _read(self, block: LineBlock, layouts: list[LineLayout], ids: Ints) -> Tables:
        def rows_where(test: Callable[[LineLayout], object]) -> Flags:
            return np.array([bool(test(layout)) for layout in layouts])[ids]

        def column(span: Callable[[LineLayout], Span | None]) -> Floats:
            numbers = block.column([place(it.shape, span(it)) for it in layouts], ids)
            return np.where(np.abs(numbers) < 2**53, numbers, np.nan)

        metric = rows_where(lambda it: it.values)
        rank = column(lambda it: it.rank)
        counts = StatedPositions(
            count=column(lambda it: it.counter)
            * np.array([it.counter_scale for it in layouts])[ids],
            total=column(lambda it: it.total),
            epoch=self._carry("epoch", column(lambda it: it.epoch)),
            rank=np.where((rank >= 0) & (rank < _MAX_RANK), np.floor(rank), -1),
            is_global=rows_where(lambda it: it.counter_kind in ("global", "line", "bar")),
            per_pass=rows_where(lambda it: it.counter_kind == "batch"),
            is_bar=rows_where(lambda it: it.redrawn),
        )
        self._repeats.count(layouts, ids, counts.count)
        # Between the start of an evaluation and its result, a bare batch count is its own.
        starts = [
            float(it.phase == "eval" and it.begins) if it.values or it.epoch or it.phase else np.nan
            for it in layouts
        ]
        evaluating = self._carry("evaluating", np.array(starts)[ids]) == 1
        training = rows_where(_is_training) & ~(evaluating & counts.per_pass & ~counts.is_bar)
        stepping = training & rows_where(lambda it: it.per == "step")
        self._bars.count(block, layouts, ids, stepping, counts.count)
        steps, restarts = self._steps.read(counts, training)
        self._repeats.watch(layouts, ids, steps)
        at = Positions(counts.rank, steps, counts.epoch, counts.count == counts.total)
        points = self._series.read(block, layouts, ids, at)
        self._one_offs.watch(block, layouts, ids, points, at)
        events = self._events.read(block, layouts, ids, metric, restarts, steps)
        phase = np.array([_phase(layout) for layout in layouts])[ids]
        correct_phases(phase, points, self._choices.series or ())

        self._clock.read(block, layouts, ids, metric)
        self._clock.choose(max(self._series.lengths.values(), default=0), int(block.lines[-1]))
        used = bool(metric.any() or events or (phase >= 0).any())
        times_s, own = self._clock.take(len(block), used)
        self._clock.describe()
        timed = ~np.isnan(times_s)
        note_lines(self.info, "assumed", _INHERITED, block.lines[metric & timed & ~own])
        bound_errors(self.info.stamps_after_errors, events, block.lines, times_s, own)

        begins, summary = rows_where(lambda it: it.begins), rows_where(gives_result)
        progress = steps, counts.epoch, counts.total - counts.count
        shown = PhaseLines(times_s, phase, own, begins, restarts, summary, *progress)
        self._phases.read(shown[np.flatnonzero(timed & (phase >= 0))])
        self._describe(block, layouts, ids, metric)
        return Tables(
            intervals=self._phases.take(),
            durations=self._durations.read(block, layouts, ids, at, times_s, own),
            metrics=points.table(at, times_s, block.lines),
            facts=[
                replace(it, time_s=float(times_s[row]) if timed[row] else None)
                for row, it in events
            ],
        )

    def _describe(
        self, block: LineBlock, layouts: list[LineLayout], ids: Ints, metric: Flags
    ) -> None:
        """Update the format's name, the notes and the preview."""
        if self.info.format in (_UNNAMED, _PREPROCESS):
            named = (it.format for it in layouts if it.format and it.format != _UNNAMED)
            self.info.format = next(named, self.info.format)
        for text in dict.fromkeys(it.note for it in layouts if it.note):
            lines = block.lines[np.array([it.note == text for it in layouts])[ids]]
            note_lines(self.info, "skipped" if text == TOO_LONG else "assumed", text, lines)
        rows = np.flatnonzero(metric)
        self._recent.extend(
            block.text(row)[:_RECENT_CHARS] for row in rows[-_RECENT_LINES:].tolist()
        )
        filled = np.flatnonzero(np.array([it.kind != "blank" for it in layouts])[ids])
        for kept, chosen in ((self._first_metric_lines, rows), (self._first_lines, filled)):
            wanted = chosen[: _PREVIEW_ROWS - len(kept)].tolist()
            kept += [block.text(row)[:_PREVIEW_CHARS] for row in wanted]
        self.info.preview.rows = [[text] for text in self._first_metric_lines or self._first_lines]


def _with_splits(layout: LineLayout, split: Split | None, per: Per) -> LineLayout:
    values = []
    # A known framework's lines, and a batch's lines with a loss, are training lines.
    in_epoch = layout.counter_kind == "batch" or bool(layout.epoch and layout.total)
    has_loss = any("loss" in value.key.lower() for value in layout.values)
    counts_batches = bool(layout.counter) and in_epoch and has_loss
    is_known = counts_batches or layout.format not in (None, _UNNAMED)
    by_convention = is_known and layout.default_split == "train"
    for value in layout.values:
        own_split = value.split or split or layout.default_split
        own_per = value.per or layout.per or ("epoch" if own_split == "eval" else per)
        stated = value.split_stated if value.split else bool(split) or by_convention
        values.append(replace(value, split=own_split, per=own_per, split_stated=stated))
    unstated = not split and not all(value.split for value in layout.values)
    note = _TAKEN_AS_EVAL if unstated and layout.default_split == "eval" else layout.note
    return replace(layout, values=tuple(values), note=note) if values else layout


def _is_training(layout: LineLayout) -> bool:
    if layout.values:
        return any(value.split == "train" for value in layout.values)
    return layout.kind == "heading" and layout.counter is not None


def _phase(layout: LineLayout) -> int:
    """Return the index in PHASES of the work that a line reports, or -1."""
    splits = {value.split for value in layout.values}
    phase = layout.phase or ("train" if layout.redrawn and "train" in splits else None)
    phase = phase or (splits.pop() if len(splits) == 1 else None)
    return PHASES.index(phase) if phase in PHASES else -1
