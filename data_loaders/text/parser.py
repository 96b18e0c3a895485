"""Extracts every number of a text log, with its stamps, ranks, configurations and events."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattline.columns.arrays import Floats, Mask
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Extracted, SourceInfo, Tables
from wattline.data_loaders.tabular.cells import note_lines
from wattline.data_loaders.tabular.rows import CUT_OFF
from wattline.data_loaders.text.block import LineBlock, place, places, to_numbers
from wattline.data_loaders.text.boxes import BoxJoiner
from wattline.data_loaders.text.clock import LogStamps
from wattline.data_loaders.text.events import EventFinder
from wattline.data_loaders.text.facts import FactFinder
from wattline.data_loaders.text.pattern import compile_pattern, rewritten
from wattline.data_loaders.text.prose import ProseFilter
from wattline.data_loaders.text.tail import is_cut_off
from wattline.data_loaders.text.templates import TemplateFinder
from wattline.data_loaders.text.wording import MAX_SHAPE, Wording, read_wording, repeated_opening

_TOO_LONG = f"Lines of over {MAX_SHAPE:,} characters were not searched for metrics."
_PREVIEW_ROWS, _PREVIEW_CHARS = 8, 400
_RECENT_LINES, _RECENT_CHARS = 50, 2_000
_MAX_RANK = 2**20


class TextParser(Parser):
    reads_redraws = True

    def __init__(self, context: ReadContext) -> None:
        self._pattern = context.choices.pattern
        self.info = SourceInfo("Text log, read by a pattern" if self._pattern else "Text log")
        if self._pattern:
            compile_pattern(self._pattern)
        self._templates = TemplateFinder(self.info, is_stated=bool(self._pattern))
        self._stamps = LogStamps(context)
        self._facts = FactFinder(context.limits, self.info)
        self._events, self._prose = EventFinder(), ProseFilter(self.info)
        self._boxes = BoxJoiner(self.info, is_on=not self._pattern)
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._first_lines: list[str] = []
        self._first_metric_lines: list[str] = []

    def feed(self, block: bytes, first_line: int) -> Tables:
        return self._read(*self._boxes.join(block, first_line))

    def _read(self, block: bytes, first_line: int) -> Tables:
        if not block:
            return Tables()
        printed = LineBlock(block, first_line, None if self._pattern else self._prose)
        self.info.simulated |= any("wattline: simulated" in shape for shape in printed.shapes)
        lines = rewritten(self._pattern, printed) if self._pattern else printed
        takes_any, ids = self._templates.takes_any, lines.shape_ids
        wordings = [read_wording(shape, takes_any) for shape in lines.shapes]
        if openings := {it for wording in wordings if (it := repeated_opening(wording))}:
            lines = lines.cut_before(openings)
            wordings, ids = [read_wording(it, takes_any) for it in lines.shapes], lines.shape_ids
        templates, rows, values = self._templates.read(lines, wordings)
        by_row: dict[str, NDArray[Any]] = {"line": lines.lines, "template": templates}
        if any(it.prefix.stamp for it in wordings):
            by_row["time_s"], by_row["clock"] = self._stamps.read(lines, wordings)
        if any(it.prefix.rank for it in wordings):
            by_row["rank"] = _ranks(lines, wordings)
        measures = np.array([it.measures for it in wordings])[ids]
        signs = [
            (row, event, _body(lines, row, wordings[ids[row]]))
            for row in np.flatnonzero(np.array([bool(it.event) for it in wordings])[ids]).tolist()
            if (event := wordings[ids[row]].event)
        ]
        events = self._events.read(signs, lines.lines, measures)
        too_long = np.array([it.kind == "too long" for it in wordings])[ids]
        note_lines(self.info, "skipped", _TOO_LONG, lines.lines[too_long])
        self._keep_examples(printed if self._pattern else lines, measures)
        clocks = self._stamps.clocks
        numbers = Extracted(self._templates.templates, by_row, rows, values, events, clocks)
        return Tables(numbers=numbers, facts=self._facts.read(lines, wordings))

    def finish(self, tail: bytes, line: int) -> Tables:
        block = tail + b"\n" if tail.strip(b"\0 \t\r") else b""
        if block:
            last = LineBlock(tail.rstrip(b"\0\r") + b"\n", line)
            if is_cut_off(last.text(len(last) - 1)[:_RECENT_CHARS], self._recent):
                self.info.note("skipped", CUT_OFF, [line])
                block = b""
        tables = self._read(*self._boxes.join(block, line, is_last=True))
        self._stamps.finish()
        tables.facts += self._facts.close(at_end=True)
        return tables

    def _keep_examples(self, block: LineBlock, measures: Mask) -> None:
        """Keep the first lines for the preview, and the last to judge a cut-off line by."""
        rows = np.flatnonzero(measures)
        self._recent.extend(block.text(it)[:_RECENT_CHARS] for it in rows[-_RECENT_LINES:].tolist())
        filled = np.flatnonzero(
            np.array([bool(it.strip()) for it in block.shapes])[block.shape_ids]
        )
        for kept, chosen in ((self._first_metric_lines, rows), (self._first_lines, filled)):
            wanted = chosen[: _PREVIEW_ROWS - len(kept)].tolist()
            kept += [block.text(row)[:_PREVIEW_CHARS] for row in wanted]
        self.info.preview.rows = [[text] for text in self._first_metric_lines or self._first_lines]


def _body(block: LineBlock, row: int, wording: Wording) -> str:
    return block.text(row, wording.shape, (wording.prefix.end, len(wording.shape))).strip()


def _ranks(block: LineBlock, wordings: list[Wording]) -> Floats:
    spans = places([place(it.shape, it.prefix.rank) for it in wordings])
    rows = np.flatnonzero((spans[0] >= 0)[block.shape_ids])
    ranks = np.full(len(block), -1.0)
    ranks[rows] = to_numbers(block.texts(rows, spans, block.shape_ids[rows]))
    return np.where(ranks < _MAX_RANK, ranks, -1)
