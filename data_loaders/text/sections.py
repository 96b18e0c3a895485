"""Interprets the lines whose meaning depends on those above: headings, blocks and tables.

This is the only loop over single lines, and it skips plain metric lines and noise.
A recap is a list of the best results so far, which repeats earlier measurements.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import Fact, Per, SourceInfo, Split
from wattline.data_loaders.text import configs, vocabulary
from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.editable_rows import EditableRows
from wattline.data_loaders.text.evaluation_lines import EvaluationLines, has_score
from wattline.data_loaders.text.headings import NO_HEADING, Heading, read_heading
from wattline.data_loaders.text.layout import LineLayout
from wattline.data_loaders.text.splits import all_with_split
from wattline.data_loaders.text.statistics import StatisticsReader
from wattline.data_loaders.text.table_rows import TableRows

_HEADING_REACH = 12  # lines
_IN_YAML = ("entry", "weak", "loose", "filler", "blank", "heading")


@lru_cache(maxsize=1024)
def _traits(layout: LineLayout) -> tuple[bool, bool, bool, bool]:
    """Whether the first key is a bare metric, a learning rate, or another setting or timing.

    The last is whether any value has a decimal point.
    """
    key = layout.values[0].key
    other = vocabulary.is_setting(key) or vocabulary.is_timing(key)
    is_decimal = any("." in layout.shape[slice(*it.span)] for it in layout.values)
    return vocabulary.is_bare_metric(key), vocabulary.is_learning_rate(key), other, is_decimal


class Sections:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._limits = context.limits
        self._hints = context.hints
        self._info = info
        self._seen = 0  # how many rows so far are not blank
        self._last = 0  # which of those was visited last
        self._heading = NO_HEADING
        self._members: set[str] = set()  # the shapes under a recap's heading
        self._after_metric = False
        self._split_above: Split | None = None  # of the last line of this section that had one
        self._scores_below: set[tuple[str, Split]] = set()  # unlabelled keys, by the split above
        self._evaluation = EvaluationLines()
        self._evaluated: set[str] = set()  # the split words of headings that had results
        self._has_finished = False  # training has said that it is over, and has not gone on since
        self._first_metric_line = math.inf
        self._first_per: Per | None = None  # of that line
        self._early_lr_line: int | None = None  # a lone learning rate above the first metric line
        self._awaited: tuple[Heading, int] | None = None  # an eval heading with no result yet
        self._metric_lines = self._measured = 0  # in all, and up to the last visited row
        self._heading_end = 0  # which visited row ends the last heading, with any ruler below it
        self._only_entries = True  # the file has had nothing else so far
        self._entries: configs.ConfigEntries | None = None
        self._statistics = StatisticsReader()
        self._tables = TableRows()

    def read(self, block: LineBlock, layouts: list[LineLayout], ids: Ints) -> list[Fact]:
        """Give such rows their final layouts, in place, and return the facts that they hold."""
        lines = EditableRows(block, layouts, ids)
        order = self._seen + np.cumsum(lines.filled)
        plain = ("blank", "noise", "metrics")
        visited = np.array([it.kind not in plain or it.last_draw_only for it in layouts])
        visited |= np.array([it.subset is not None or it.event == "finish" for it in layouts])
        self._only_entries &= all(it.kind in _IN_YAML for it in layouts)
        measures = np.array([it.kind in ("metrics", "loose") for it in layouts])[ids]
        if self._first_metric_line == math.inf and measures.any():
            first = measures.argmax()
            self._first_metric_line, self._first_per = block.lines[first], layouts[ids[first]].per
        rows = np.flatnonzero(lines.filled)
        chosen = visited[ids[rows]]
        is_plain = np.array([it.kind == "metrics" and not it.redrawn for it in layouts])[ids]
        measured = self._metric_lines + np.cumsum(is_plain)
        metric_rows = np.flatnonzero(is_plain)
        self._metric_lines, done = int(measured[-1]), -1
        # The line after a visited one may be a recap, and a heading may cover several.
        starts = np.flatnonzero(chosen | np.append(True, chosen)[:-1])
        table = np.stack([rows, order[rows], measured[rows], ids[rows]])
        for at, *entry in zip(starts.tolist(), *table[:, starts].tolist(), strict=True):
            while at > done:
                row, number, metric_lines, index = entry
                if metric_lines != self._measured:  # a plain metric line has come in between
                    self._measured, self._awaited, self._has_finished = metric_lines, None, False
                if number != self._last + 1:
                    lines.add(self.close())
                self._last, done = number, at
                self._visit(lines, row, layouts[index])
                if self._last == self._heading_end and self._heading.is_eval:
                    self._evaluation.note_training(lines, metric_rows, row)
                if self._evaluation.is_open and at + 1 < len(rows):
                    at, entry = at + 1, table[:, at + 1].tolist()
        self._evaluation.note_training(lines, metric_rows, len(block))
        self._seen = int(order[-1])
        if self._seen != self._last:
            lines.add(self.close())
        return lines.facts

    def close(self, at_end: bool = False) -> Fact | None:
        """End the open section, and return the configuration that it held."""
        entries, self._entries = self._entries, None
        self._heading, self._after_metric = NO_HEADING, False
        self._split_above = None
        self._evaluation.close()
        self._members.clear()
        return entries.fact(at_end and self._only_entries) if entries else None

    def _visit(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        if layout.event == "finish":
            self._has_finished = True
        if layout.kind in ("loose", "weak"):
            self._number(lines, row, layout)
        elif layout.kind == "entry" or (
            layout.is_entry and self._in_config and layout.kind == "heading"
        ):
            self._entry(lines, row, layout)
        elif layout.kind == "heading":
            self._open(lines, layout, lines.body(row, layout))
        elif layout.kind == "metrics" and self._heading.announces_recap and not self._members:
            lines.add(self.close())
            lines.silence(row, layout)
        elif layout.kind == "metrics" and self._is_under_eval_heading(lines, row, layout):
            word, stated = self._heading.word, self._heading.lists
            lines.replace_layout(
                row, layout, (word, stated), lambda: all_with_split(layout, word, stated)
            )
        elif layout.kind == "filler":
            is_ruler = "0" not in layout.shape[layout.body :]
            self._heading_end += is_ruler and self._last == self._heading_end + 1
        else:
            lines.add(self.close())
            self._other(lines, row, layout)

    def _is_under_eval_heading(self, lines: EditableRows, row: int, layout: LineLayout) -> bool:
        if not self._heading.is_eval:
            return False
        if not self._evaluation.is_open and self._last != self._heading_end + 1:
            return False  # other lines have given the heading's results
        return self._evaluation.takes(lines, row, layout, self._heading)

    @property
    def _in_config(self) -> bool:
        return self._entries is not None and self._entries.is_config

    def _open(self, lines: EditableRows, layout: LineLayout, body: str) -> None:
        if self._in_config and body[:1].isspace():
            return
        lines.add(self.close())
        self._heading = read_heading(body[:400], bool(layout.epoch or layout.counter))
        self._heading_end = self._last
        if self._heading.word or layout.epoch:
            self._awaited = (self._heading, self._last) if self._heading.is_eval else None
        self._has_finished &= not (layout.epoch or layout.counter)
        if layout.epoch and layout.total is None:
            self._tables.start_epoch()

    def _entry(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        text = lines.body(row, layout)
        if text.startswith("copypaste: Task: "):
            self._tables.task = text.split()[-1]
        if layout.epoch and not layout.shape[layout.body].isspace() and "/" in text:
            self._open(lines, layout, text)
            return
        if text.rstrip().endswith(":") and self._is_new_section(text):
            self._open(lines, layout, text)
            return
        if self._entries is None and text[0].isspace() and self._heading == NO_HEADING:
            lines.silence(row, layout)  # as a traceback's code, or a model's layers
            return
        if self._entries is None:
            self._entries = configs.ConfigEntries(self._heading.title, int(lines.block.lines[row]))
        self._entries.add(text, self._limits)
        self._after_metric = False
        if layout.values or layout.epoch or layout.counter:
            lines.silence(row, layout)

    def _is_new_section(self, text: str) -> bool:
        """Whether `something:` heads what follows, rather than nesting it."""
        heading = read_heading(text[:400], False)
        if heading.title:
            titled = self._entries is None or " " in heading.title or heading.title == "Config"
            return titled and not (self._entries and text[0].isspace())
        return heading != NO_HEADING and not self._in_config

    def _number(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        """Decide whether a number with no step or epoch is a measurement, setting or recap."""
        bare, learning_rate, other, is_decimal = _traits(layout)
        if layout.kind == "weak":
            wanted = (self._heading.results or self._after_metric) and not self._in_config
            measured = wanted and (not other or (learning_rate and self._heading.results))
            if learning_rate and not measured and self._is_scheduled(lines, row, layout):
                return
        elif self._entries is None and is_decimal:
            measured = True
        else:
            indented = layout.shape[layout.body].isspace()
            again = self._entries is not None and layout.values[0].key in self._entries.values
            plainly = not indented and (again or (is_decimal and (bare or len(layout.values) > 1)))
            is_setting = self._in_config or (indented and not is_decimal)
            measured = plainly or not (is_setting and layout.is_entry)
        if not measured:
            self._entry(lines, row, layout)
            return
        if self._in_config or layout.shape in self._members:
            lines.add(self.close())
        self._entries, self._after_metric = None, len(layout.values) == 1
        if self._awaited and self._heading == NO_HEADING and layout.kind == "loose":
            # Lines about loading the data often stand between a heading and its scores.
            is_near = self._last - self._awaited[1] <= _HEADING_REACH
            if is_near and not any(it.split for it in layout.values) and has_score(layout):
                self._heading = self._awaited[0]
        heading, self._awaited = self._heading, None
        if heading.recap:
            self._members.add(layout.shape)
            lines.silence(row, layout)
        elif heading.word:
            if not heading.results and layout.values[0].split:
                self._heading = NO_HEADING
            self._put_under(lines, row, layout, heading.word)
        elif self._split_above or layout.values[-1].split or layout.default_split == "eval":
            self._follow_split(lines, row, layout)

    def _put_under(self, lines: EditableRows, row: int, layout: LineLayout, word: str) -> None:
        """Give a line its heading's split. After training, a score is not its curve's next point.

        It is usually of the best checkpoint, and so gets a series of its own.
        """
        if not self._has_finished:
            self._evaluated.add(word)
        elif word in self._evaluated:
            lines.replace_layout(row, layout, ("final", word), lambda: _as_final(layout, word))
            return
        lines.replace_layout(row, layout, word, lambda: all_with_split(layout, word))

    def _follow_split(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        """Guess that unlabelled scores have the split of the line above, as after `Val loss`."""
        above, last = self._split_above, layout.values[-1]
        if vocabulary.is_learning_rate(last.key) and len(layout.values) == 1:
            return
        if last.split or not above or any("loss" in it.key.lower() for it in layout.values):
            self._split_above = last.split or ("eval" if layout.default_split == "eval" else None)
            return
        self._scores_below.add((last.key, above))
        # Below a training loss, an AUC is the training AUC only if another follows the eval loss.
        in_both = self._hints.get("scores_in_both_splits")
        if not in_both and {(last.key, "train"), (last.key, "eval")} <= self._scores_below:
            raise Reread(scores_in_both_splits=True)
        if above == "eval" or in_both:
            lines.replace_layout(
                row, layout, ("below", above), lambda: replace(layout, default_split=above)
            )

    def _is_scheduled(self, lines: EditableRows, row: int, layout: LineLayout) -> bool:
        """Whether a learning rate on a line of its own is a curve's point, and not a setting."""
        line = int(lines.block.lines[row])
        if self._entries is not None or self._heading.title or layout.shape[layout.body].isspace():
            return False
        if line < self._first_metric_line:
            self._early_lr_line = line
            if line != self._hints.get("first_lr_line"):
                return False
            per = self._hints["first_lr_per"]
            lines.replace_layout(row, layout, per or "first", lambda: replace(layout, per=per))
            return True
        # The first of the curve's points may have come just before the first metric line.
        early = self._early_lr_line
        if early and self._first_metric_line - early <= 2 and "first_lr_line" not in self._hints:
            raise Reread(first_lr_line=early, first_lr_per=self._first_per)
        return True

    def _other(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        line = int(lines.block.lines[row])
        if layout.kind == "statistics":
            lines.add(self._statistics.read(lines.body(row, layout).strip(), line))
        elif layout.kind == "dump" and len(layout.shape) > configs.MAX_DUMP:
            text = f"A configuration of over {configs.MAX_DUMP:,} characters was left out."
            self._info.note("skipped", text, [line])
        elif layout.kind == "dump":
            lines.add(configs.read_dump(lines.body(row, layout), line, self._limits))
        else:
            self._tables.visit(lines, row, layout)


def _as_final(layout: LineLayout, word: str) -> LineLayout:
    values = all_with_split(layout, word).values
    return replace(layout, values=tuple(replace(it, prefix=f"final {it.prefix}") for it in values))
