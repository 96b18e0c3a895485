"""Turns a file's stored numbers into its curves, phases and durations, as a reading says."""

from collections.abc import Callable, Container
from dataclasses import replace

import numpy as np

from wattline.columns.arrays import Floats, ForwardFill, Mask, carry, rows_by_code
from wattline.data_loaders.mapping.numbers import NumberTable, Window
from wattline.data_loaders.mapping.parts import Divider, LineRows, role_column
from wattline.data_loaders.mapping.phases import PHASES, PhaseInference, PhaseLines
from wattline.data_loaders.mapping.points import PointPicker
from wattline.data_loaders.mapping.reading import FileReading, LineReading
from wattline.data_loaders.mapping.stated_durations import read_durations
from wattline.data_loaders.mapping.steps import StatedPositions, StepCounter, steps_from_bars
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular.cells import note_lines

WINDOW_ROWS = 2**17
_MAX_BOUNDED_ERRORS = 5_000  # the latest of a log; a run warns of more events than this
_INHERITED = "Metric lines with no stamp of their own take the last stamp above them."
_COUNTED = "The log gives no step, so each of its most frequent metric lines counts as one."
_FROM_BAR = "The metric lines give no step, so each has the count of the progress bar before it."
_OUT_OF_STEP = (
    "The metric lines give no step. They were not written in turn with the progress bar, so its "
    "count was not taken. Running with PYTHONUNBUFFERED=1 keeps the two together."
)


def next_window(table: NumberTable, reading: FileReading, start: int, ended: bool) -> Window:
    """Return the rows to read next. It stops before batches whose mean or last is still to come."""
    window = Window(table, np.arange(start, min(start + WINDOW_ROWS, len(table))))
    waiting = [it.id for it in reading.drawn if {n.values for n in it.curves} & {"mean", "last"}]
    if not waiting or (ended and start + len(window) == len(table)):
        return window
    others = np.flatnonzero(~np.isin(window.templates, waiting))
    end = others[-1] + 1 if len(others) else len(window) * (len(window) == WINDOW_ROWS)
    return Window(table, window.rows[:end])


def _flags(window: Window, lines: LineRows, test: Callable[[LineReading], object]) -> Mask:
    found = np.zeros(len(window), bool)
    for line, rows in lines:
        if test(line):
            found[rows] = True
    return found


class Applier:
    """Reads a file's rows in order, a window at a time. `info` gets its notes and open phases."""

    def __init__(self, reading: FileReading, left_out: Container[int] = ()) -> None:
        """`left_out` has the places in `reading.curves` of those that need not be made."""
        self.info = SourceInfo("")
        self._reading = reading
        self._parts: dict[int, dict[int, LineReading]] = {}  # by template and part code
        for line in sorted(reading.lines, key=lambda it: -it.count):
            self._parts.setdefault(line.id, {})[line.part_code] = line
        self._divider = Divider(reading.templates)
        self._points = PointPicker(reading.curves, self.info, left_out)
        self._steps, self._phases = StepCounter(self.info), PhaseInference(self.info)
        self._carry = ForwardFill()
        self._events_done = 0
        ways = {it.steps for it in reading.lines}
        wants_bar = any(it.rule.steps == "bar above" for it in reading.lines)
        if "count lines" in ways:
            self.info.note("assumed", _COUNTED)
        if wants_bar and any(it.is_bar for it in reading.lines):
            self.info.note("assumed", _FROM_BAR if "bar above" in ways else _OUT_OF_STEP)

    def read(self, window: Window, is_last: bool) -> Tables:
        lines = self._lines(window)
        trains, evaluates = self._work(window, lines)
        training = trains | _flags(
            window, lines, lambda it: it.split == "train" and it.with_role("step") and not it.curves
        )
        stated = self._positions(window, lines, training)
        steps, goes_back = self._steps.read(stated, training)
        times_s, stamped = self._times(window, lines)
        count = np.fmax(role_column(window, lines, "step"), role_column(window, lines, "batch"))
        places = {"time_s": times_s, "step": steps, "epoch": stated.epoch, "line": window["line"]}
        by_row = places | {"rank": stated.rank, "count": count, "total": stated.total}
        tables = Tables(metrics=list(self._points.read(window, lines, by_row)))
        tables.durations = read_durations(window, lines, places, stated.rank, evaluates & ~trains)
        if self._reading.is_table:
            return tables

        is_drawn, is_timed = _flags(window, lines, lambda it: it.curves), ~np.isnan(times_s)
        inherited = window["line"][is_drawn & is_timed & ~stamped]
        note_lines(self.info, "assumed", _INHERITED, inherited.astype(np.int64))
        tables.facts = self._events(window, places, goes_back & self._reading.is_sure, is_drawn)
        self._bound_errors(tables.facts, window["line"][stamped], times_s[stamped])
        phase = np.full(len(window), -1)
        for line, rows in lines:
            phase[rows] = PHASES.index(line.phase.split()[0]) if line.phase != "none" else -1
        begins = _flags(window, lines, lambda it: it.phase.endswith("starts"))
        summary = _flags(window, lines, lambda it: it.is_summary)
        progress = steps, stated.epoch, stated.total - count
        shown = PhaseLines(times_s, phase, stamped, begins, goes_back, summary, *progress)
        is_shown = is_timed & (phase >= 0)
        self._phases.read(shown if is_shown.all() else shown[np.flatnonzero(is_shown)])
        if is_last:
            self._phases.close()
        tables.intervals = self._phases.take()
        return tables

    def _lines(self, window: Window) -> LineRows:
        """Return each line of the reading with its rows in the window."""
        codes, found = self._divider.part_codes(window), []
        for id_, rows in window.by_template.items():
            parts = self._parts.get(id_, {})
            if len(parts) < 2:
                found += [(line, rows) for line in parts.values()]
                continue
            # A part that came after the reading was proposed is read like the largest.
            own = np.where(np.isin(codes[rows], list(parts)), codes[rows], next(iter(parts)))
            found += [(parts[int(own[it[0]])], rows[it]) for it in rows_by_code(own)]
        return found

    def _work(self, window: Window, lines: LineRows) -> tuple[Mask, Mask]:
        """Flag the rows that have a value of training, and those that have one of evaluation."""
        found = {work: np.zeros(len(window), bool) for work in ("train", "eval", None)}
        for line, rows in lines:
            for number in line.curves:
                is_sparse = line.template.is_table
                found[number.work][
                    window.number(line.id, number.index, rows)[0] if is_sparse else rows
                ] = True
        return found["train"], found["eval"]

    def _positions(self, window: Window, lines: LineRows, training: Mask) -> StatedPositions:
        own_epoch = role_column(window, lines, "epoch")
        epoch = own_epoch if self._reading.is_table else self._carry("epoch", own_epoch)
        if (is_above := _flags(window, lines, lambda it: it.takes_next_epoch)).any():
            below = carry(own_epoch[::-1], np.nan)[::-1]
            epoch = np.where(is_above, np.where(np.isnan(below), epoch + 1, below), epoch)
        count = role_column(window, [it for it in lines if it[0].values != "finished"], "step")
        if (counted := _flags(window, lines, lambda it: it.steps == "count lines")).any():
            # The count starts again where the epoch goes back, as a printed one would.
            number = self._carry.total("lines", counted)
            is_new = self._carry.change("counted epoch", np.where(counted, epoch, np.nan)) < 0
            starts = np.nan_to_num(self._carry("start", np.where(is_new, number - 1, np.nan)))
            count = np.where(counted, number - starts, count)
        if any(line.steps == "bar above" for line in self._reading.lines):
            wanted = _flags(window, lines, lambda it: it.steps == "bar above")
            bars = steps_from_bars(self._carry, window, lines, wanted & training)
            count = np.where(wanted, bars, count)
        labels = [it.label for line in self._reading.lines if (it := line.with_role("step"))]
        counter, kinds = np.zeros(len(window)), np.zeros((3, len(window)), bool)
        for line, rows in lines:
            if line.steps != "printed":
                kinds[0, rows] = True
            elif step := line.with_role("step"):
                counter[rows] = [self._reading.main_counter, *labels].index(step.label)
                flags = (
                    step.counter == "global",
                    step.counter in ("batch", "bar"),
                    step.counter == "bar",
                )
                for column in np.flatnonzero(flags):
                    kinds[column, rows] = True
        rank = role_column(window, lines, "rank")
        rank = np.where((rank >= 0) & (rank < 2**20), np.floor(rank), window["rank"])
        return StatedPositions(
            count, role_column(window, lines, "total"), epoch, rank, counter, *kinds
        )

    def _times(self, window: Window, lines: LineRows) -> tuple[Floats, Mask]:
        """Return each row's time, and whether the row itself gives it."""
        style, times_s = self._reading.clock, window["time_s"]
        if any(line.with_role("time") for line in self._reading.lines):
            times_s = role_column(window, lines, "time")
        elif self._reading.is_table:
            return times_s, ~np.isnan(times_s)
        else:
            chosen = list(window.table.clocks).index(style) if style else -1
            times_s = np.where(window["clock"] == chosen, times_s, np.nan)
        return self._carry("time", times_s), ~np.isnan(times_s) | (style == "recorded")

    def _events(
        self, window: Window, places: dict[str, Floats], goes_back: Mask, is_drawn: Mask
    ) -> list[Fact]:
        """Give the window's events their time and step, and mark where the count goes back."""
        start, waiting = int(window.rows[0]), window.table.events[self._events_done :]
        events = [(row - start, fact) for row, fact in waiting if row - start < len(window)]
        self._events_done += len(events)
        # A restart that the log announces needs no second mark at its first line.
        drawn_above = self._carry.total("drawn", is_drawn) - is_drawn
        announced = np.full(len(window), np.nan)
        for row in (row for row, fact in events if fact.values["type"] == "restart"):
            announced[row] = drawn_above[row]
        is_announced = self._carry("announced", announced) == drawn_above
        for row in np.flatnonzero(goes_back & ~is_announced).tolist():
            unit = "epoch" if np.isnan(places["step"][row]) else "step"
            text = f"The count goes back to {unit} {places[unit][row]:,.0f}."
            events.append((row, Fact("event", text, {"type": "restart"}, int(places["line"][row]))))

        def at(key: str, row: int) -> float | None:
            return None if np.isnan(places[key][row]) else float(places[key][row])

        events.sort(key=lambda it: it[0])
        return [replace(it, time_s=at("time_s", row), step=at("step", row)) for row, it in events]

    def _bound_errors(self, events: list[Fact], stamped_lines: Floats, times_s: Floats) -> None:
        """Keep `SourceInfo.stamps_after_errors` up to date."""
        after = self.info.stamps_after_errors
        for fact in events:
            is_error = fact.values["type"] in ("error", "oom") and fact.time_s is not None
            if is_error and fact.line not in stamped_lines:
                after[fact.line] = np.inf
        for line in list(after)[:-_MAX_BOUNDED_ERRORS]:
            del after[line]
        for line in [line for line, time_s in after.items() if time_s == np.inf]:
            if (later := stamped_lines.searchsorted(line, "right")) < len(stamped_lines):
                after[line] = float(times_s[later])
