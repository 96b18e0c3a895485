"""Turns a file's stored numbers into its curves, phases and durations, as a reading says."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from wattline.columns.column import Floats, Ints, Mask
from wattline.data_loaders.arrays import ForwardFill, carry, factorize, previous, rows_by_code
from wattline.data_loaders.mapping.meanings import bar_counts
from wattline.data_loaders.mapping.numbers import NumberTable, Window
from wattline.data_loaders.mapping.parts import Divider, role_column
from wattline.data_loaders.mapping.phases import PHASES, PhaseInference, PhaseLines
from wattline.data_loaders.mapping.reading import FileReading, LineReading, Origin
from wattline.data_loaders.mapping.stated_durations import read_durations
from wattline.data_loaders.mapping.steps import StatedPositions, StepCounter, steps_from_bars
from wattline.data_loaders.names import words
from wattline.data_loaders.tables import CurveRows, Fact, SourceInfo, Tables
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
_PLACEHOLDER = "Negative losses were left out: pipeline stages that compute no loss print them."

Pairs = list[tuple[LineReading, Ints]]


def next_window(table: NumberTable, reading: FileReading, start: int, ended: bool) -> Window:
    """Return the rows to read next. It stops before batches whose mean or last is still to come."""
    window = Window(table, np.arange(start, min(start + WINDOW_ROWS, len(table))))
    waiting = [
        it.id for it in reading.drawn if any(n.values in ("mean", "last") for n in it.curves)
    ]
    if not waiting or (ended and start + len(window) == len(table)):
        return window
    others = np.flatnonzero(~np.isin(window.templates, waiting))
    end = others[-1] + 1 if len(others) else len(window) * (len(window) == WINDOW_ROWS)
    return Window(table, window.rows[:end])


class Applier:
    """Reads a file's rows in order, a window at a time. `info` gets its notes and open phases."""

    def __init__(self, reading: FileReading) -> None:
        self.info = SourceInfo("")
        self._reading = reading
        self._is_table = reading.is_table
        self._parts: dict[int, dict[int, LineReading]] = {}
        for line in reading.lines:
            self._parts.setdefault(line.id, {})[line.part_code] = line
        self._divider = Divider(reading.templates)
        self._steps, self._phases = StepCounter(self.info), PhaseInference(self.info)
        self._carry = ForwardFill()
        self._last_marks: dict[object, tuple[float, float]] = {}
        self._events_done = 0

    def read(self, window: Window, is_last: bool) -> Tables:
        pairs = self._pairs(window)

        def flags(test: Callable[[LineReading], object]) -> Mask:
            found = np.zeros(len(window), bool)
            for line, rows in pairs:
                found[rows] = bool(test(line))
            return found

        trains, evaluates = self._work(window, pairs)
        training = trains | flags(
            lambda it: it.split == "train" and not it.curves and it.with_role("step")
        )
        stated = self._positions(window, pairs, flags, training)
        steps, goes_back = self._steps.read(stated, training)
        times_s, stamped = self._times(window, pairs)
        places = {"time_s": times_s, "step": steps, "epoch": stated.epoch, "line": window["line"]}
        tables = Tables(metrics=list(self._curves(window, pairs, places, stated)))
        tables.durations = read_durations(window, pairs, places, stated.rank, evaluates & ~trains)
        if self._is_table:
            return tables
        is_drawn = flags(lambda it: it.curves)
        note_lines(
            self.info,
            "assumed",
            _INHERITED,
            window["line"][is_drawn & ~np.isnan(times_s) & ~stamped].astype(np.int64),
        )
        tables.facts = self._events(
            window, places, stamped, goes_back & self._reading.is_sure, is_drawn
        )
        phase = np.select(
            [flags(lambda it: it.phase.startswith(name)) for name in PHASES], [0, 1], -1
        )
        begins = flags(lambda it: it.phase.endswith("starts"))
        summary = flags(lambda it: it.curves and all(n.per == "epoch" for n in it.curves))
        left = role_column(window, pairs, "total") - np.fmax(
            stated.count, role_column(window, pairs, "batch")
        )
        lines = PhaseLines(
            times_s, phase, stamped, begins, goes_back, summary, steps, stated.epoch, left
        )
        self._phases.read(lines[np.flatnonzero(~np.isnan(times_s) & (phase >= 0))])
        if is_last:
            self._phases.close()
        tables.intervals = self._phases.take()
        return tables

    def _pairs(self, window: Window) -> Pairs:
        codes, pairs = self._divider.part_codes(window), []
        for id_, rows in window.by_template.items():
            if parts := self._parts.get(id_):
                # A part that came after the reading was proposed is read like the largest.
                usual = max(parts.values(), key=lambda line: line.count)
                for own in rows_by_code(codes[rows]) if len(parts) > 1 else [slice(None)]:
                    pairs.append((parts.get(int(codes[rows[own][0]]), usual), rows[own]))
        return pairs

    def _work(self, window: Window, pairs: Pairs) -> tuple[Mask, Mask]:
        """Flag the rows that have a value of training, and those that have one of evaluation."""
        found = {work: np.zeros(len(window), bool) for work in ("train", "eval", None)}
        for line, rows in pairs:
            numbers = (
                line.curves if self._is_table else {it.work: it for it in line.curves}.values()
            )
            for number in numbers:
                found[number.work][window.number(line.id, number.index, rows)[0]] = True
        return found["train"], found["eval"]

    def _positions(
        self, window: Window, pairs: Pairs, flags: Callable[..., Mask], training: Mask
    ) -> StatedPositions:
        own_epoch = role_column(window, pairs, "epoch")
        epoch = own_epoch if self._is_table else self._carry("epoch", own_epoch)
        if (is_above := flags(lambda it: it.takes_next_epoch)).any():
            below = carry(own_epoch[::-1], np.nan)[::-1]
            epoch = np.where(is_above, np.where(np.isnan(below), epoch + 1, below), epoch)
        stepping = [it for it in pairs if it[0].values != "finished"]
        count = role_column(window, stepping, "step")
        if (counted := flags(lambda it: it.steps == "count lines")).any():
            self.info.note("assumed", _COUNTED)
            lines = self._carry.total("lines", counted)
            is_new = self._carry.change("counted epoch", np.where(counted, epoch, np.nan)) < 0
            starts = np.nan_to_num(self._carry("start", np.where(is_new, lines - 1, np.nan)))
            count = np.where(counted, lines - starts, count)
        if any(line.steps == "bar above" for line in self._reading.lines):
            self.info.note("assumed", _FROM_BAR)
            wanted = flags(lambda it: it.steps == "bar above")
            bars = steps_from_bars(self._carry, *bar_counts(window, pairs), wanted & training)
            count = np.where(wanted, bars, count)
        elif any(it.rule.steps == "bar above" for it in self._reading.lines) and any(
            "|bar|" in it.template.text for it in self._reading.lines
        ):
            self.info.note("assumed", _OUT_OF_STEP)
        rank, counter = role_column(window, pairs, "rank"), np.zeros(len(window))
        labels = list(
            dict.fromkeys(
                [
                    self._reading.main_counter,
                    *(it.label for line in self._reading.lines if (it := line.with_role("step"))),
                ]
            )
        )
        for line, rows in pairs:
            if (step := line.with_role("step")) and line.steps == "printed":
                counter[rows] = labels.index(step.label)

        def counts(*kinds: str) -> Mask:
            return flags(lambda line: (it := line.with_role("step")) and it.counter in kinds)

        return StatedPositions(
            count,
            role_column(window, pairs, "total"),
            epoch,
            np.where((rank >= 0) & (rank < 2**31), np.floor(rank), window["rank"]),
            counter,
            counts("global") | flags(lambda it: it.steps != "printed"),
            counts("batch", "bar"),
            counts("bar"),
        )

    def _times(self, window: Window, pairs: Pairs) -> tuple[Floats, Mask]:
        """Return each row's time, and whether the row itself gives it."""
        style, times_s = self._reading.clock, window["time_s"]
        if any(line.with_role("time") for line in self._reading.lines):
            times_s = role_column(window, pairs, "time")
        elif self._is_table:
            return times_s, ~np.isnan(times_s)
        else:
            chosen = list(window.table.clocks).index(style) if style else -1
            times_s = np.where(window["clock"] == chosen, times_s, np.nan)
        return self._carry("time", times_s), ~np.isnan(times_s) | (style == "recorded")

    def _curves(
        self, window: Window, pairs: Pairs, places: dict[str, Floats], stated: StatedPositions
    ) -> Iterator[CurveRows]:
        rows_of: dict[LineReading, list[Ints]] = {}
        for line, rows in pairs:
            rows_of.setdefault(line, []).append(rows)
        groups = role_column(window, pairs, "group")
        counts = np.fmax(role_column(window, pairs, "step"), role_column(window, pairs, "batch"))
        for ids in self._reading.bundles:
            curves = [self._reading.curves[at] for at in ids]
            points = [_points(window, curve.origins, rows_of) for curve in curves]
            rows, first = points[0][0], curves[0].origins[0]
            group = first.line.with_role("group")
            owners = stated.rank[rows] + 1
            if group:
                owners = factorize(owners * 2**32 + np.nan_to_num(groups[rows]))[0]
            is_one = not len(rows) or (owners == owners[0]).all()
            for own in (
                [slice(None)] * bool(len(rows)) if is_one else rows_by_code(owners.astype(np.int64))
            ):
                kept, values = (
                    rows[own],
                    {at: it[own] for at, (_, it) in zip(ids, points, strict=True)},
                )
                rank = int(stated.rank[kept[0]])
                name = "_".join([*words(group.label), f"{groups[kept[0]]:g}"]) if group else ""
                kept, values = self._reduced(
                    (ids[0], rank, name), first, kept, values, places, counts, stated
                )
                if len(kept):
                    where = pd.DataFrame({key: it[kept] for key, it in places.items()}, copy=False)
                    yield CurveRows(where, pd.DataFrame(values, copy=False), rank, name)

    def _reduced(
        self,
        owner: object,
        origin: Origin,
        rows: Ints,
        values: dict[int, Floats],
        places: dict[str, Floats],
        counts: Floats,
        stated: StatedPositions,
    ) -> tuple[Ints, dict[int, Floats]]:
        """Keep one point for each drawing of a bar, or each pass, that has several."""
        line, number = origin
        kind, is_bar = number.values, "|bar|" in line.template.text
        if kind == "not negative":
            kept = ~(next(iter(values.values())) < 0)
            note_lines(
                self.info, "assumed", _PLACEHOLDER, places["line"][rows[~kept]].astype(np.int64)
            )
            return rows[kept], {at: it[kept] for at, it in values.items()}
        if kind in ("points", "result") and not is_bar:
            return rows, values
        if kind == "finished":
            kept = ~(counts[rows] < stated.total[rows])
            rows, values = rows[kept], {at: it[kept] for at, it in values.items()}
            if not len(rows):
                return rows, values
        steps, epochs = (np.nan_to_num(places[key][rows], nan=-1) for key in ("step", "epoch"))
        last_step, last_mark = self._last_marks.get(owner, (np.nan, np.nan))
        if kind in ("points", "result"):
            # A bar is drawn again with the same values. A finished evaluation at a new step is new.
            own = np.nan_to_num(next(iter(values.values())), nan=np.inf, posinf=np.inf)
            marks = steps if (number.split, number.per) == ("train", "step") else own
            is_done = (line.split != "train") & (counts[rows] == stated.total[rows])
            kept = (marks != previous(marks, last_mark)) | (
                is_done & (steps != previous(steps, last_step))
            )
            self._last_marks[owner] = steps[-1], marks[-1]
            return rows[kept], {at: it[kept] for at, it in values.items()}
        is_new = (epochs != previous(epochs, last_mark)) | (epochs < 0) & (kind == "finished")
        if line.split != "train" or (epochs < 0).all():
            is_new |= (steps != previous(steps, last_step)) & (line.split != "train")
            is_new[1:] |= np.diff(counts[rows]) < 0
        self._last_marks[owner] = steps[-1], epochs[-1]
        starts = np.flatnonzero(is_new)
        ends = np.append(starts[1:], len(rows))[: len(starts)]
        if kind == "mean" and len(starts):
            return rows[ends - 1], {
                at: np.add.reduceat(it, starts) / (ends - starts) for at, it in values.items()
            }
        return rows[ends - 1], {at: it[ends - 1] for at, it in values.items()}

    def _events(
        self,
        window: Window,
        places: dict[str, Floats],
        stamped: Mask,
        goes_back: Mask,
        is_drawn: Mask,
    ) -> list[Fact]:
        """Give the window's events their time and step, and mark where the count goes back."""
        start, found = int(window.rows[0]), []
        new = [
            (row - start, it)
            for row, it in window.table.events[self._events_done :]
            if row < start + len(window)
        ]
        self._events_done += len(new)
        drawn_before = self._carry.total("drawn", is_drawn) - is_drawn
        said = np.full(len(window), np.nan)
        for row, fact in new:
            said[row] = drawn_before[row] if fact.values["type"] == "restart" else np.nan
        for row in np.flatnonzero(goes_back & (self._carry("said", said) != drawn_before)).tolist():
            unit = "epoch" if np.isnan(places["step"][row]) else "step"
            text = f"The count goes back to {unit} {places[unit][row]:,.0f}."
            new.append((row, Fact("event", text, {"type": "restart"}, int(places["line"][row]))))
        after = self.info.stamps_after_errors
        for row, fact in sorted(new, key=lambda it: it[0]):
            time_s, step = (
                None if np.isnan(it := places[key][row]) else float(it)
                for key in ("time_s", "step")
            )
            found.append(replace(fact, time_s=time_s, step=step))
            if fact.values["type"] in ("error", "oom") and time_s is not None and not stamped[row]:
                after[fact.line] = np.inf
        for line in list(after)[:-_MAX_BOUNDED_ERRORS]:
            del after[line]
        lines, times_s = places["line"][stamped], places["time_s"][stamped]
        for line in [line for line, time_s in after.items() if time_s == np.inf]:
            if (later := lines.searchsorted(line, "right")) < len(lines):
                after[line] = float(times_s[later])
        return found


def _points(
    window: Window, origins: list[Origin], rows_of: dict[LineReading, list[Ints]]
) -> tuple[Ints, Floats]:
    """Return the rows and the values of a curve, in file order."""
    pieces = [
        window.number(line.id, it.index, rows)
        for line, it in origins
        for rows in rows_of.get(line, ())
    ]
    if len(pieces) < 2:
        return pieces[0] if pieces else (np.empty(0, np.int64), np.empty(0))
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable")
    return rows[order], values[order]
