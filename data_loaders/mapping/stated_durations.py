"""Reads the durations that a file states, and the elapsed time of its progress bars."""

import numpy as np

from wattline.columns.arrays import Floats, Mask
from wattline.data_loaders.durations import UNIT_S, DurationKey, add_durations
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import LineRows
from wattline.data_loaders.mapping.reading import LineReading, NumberReading, work_of
from wattline.data_loaders.mapping.words import split_in
from wattline.data_loaders.tables import DurationId, Durations

_MAX_KINDS = 64  # of duration in one window


def duration_of(line: LineReading, number: NumberReading) -> DurationKey | None:
    """Return what a number says about time, if its words or the user take it for a duration."""
    if line.split == "ignore" or number.rule.role == "ignore":
        return None
    if number.rule.role == "duration" and not number.duration:
        unit_s = UNIT_S.get(line.template.numbers[number.index].unit, 1.0)
        return DurationKey("elapsed", work_of(line.split), unit_s)
    if not number.duration or number.duration.kind != "bar":
        return number.duration
    title = line.template.text.partition("|bar|")[0]
    split = split_in(title) or ("eval" if line.curves and line.split != "train" else None)
    if not (split or line.curves or "epoch" in title.lower()) and any(map(str.isalpha, title)):
        return None  # such as that of a download
    return number.duration._replace(split=split and work_of(split))


def read_durations(
    window: Window, lines: LineRows, places: dict[str, Floats], rank: Floats, evaluates: Mask
) -> Durations:
    """Return a window's durations. Where the file has a clock, only those of evaluations matter."""
    pieces: dict[DurationId, list[dict[str, Floats]]] = {}
    for line, all_rows in lines:
        for number in line.numbers:
            if not (key := duration_of(line, number)):
                continue
            is_eval = key.split == "eval" and key.kind != "per_step"
            wanted = (rank[all_rows] <= 0) & (is_eval | np.isnan(places["time_s"][all_rows]))
            rows, values = window.number(line.id, number.index, all_rows[wanted])
            columns = {name: it[rows] for name, it in places.items()} | {
                "seconds": key.seconds(values)
            }
            label, kinds = number.label or "time", evaluates[rows].astype(np.float64)
            if key.kind == "bar":
                bar = next(it.index for it in line.numbers if it.counter == "bar")
                columns["count"] = window.number(line.id, bar, rows)[1]
                # Bars with no title are told apart by their totals.
                is_plain = line.template.text.startswith("|bar| {}/") and not line.curves
                kinds = window.number(line.id, bar + 1, rows)[1] if is_plain else 0 * kinds
            for kind in np.unique(kinds)[:_MAX_KINDS].tolist():
                identity = DurationId(key.kind, label, key.split, bool(kind))
                if key.kind == "bar":
                    identity = DurationId(
                        "bar", "progress bar" + f" of {kind:,.0f}" * bool(kind), key.split, False
                    )
                pieces.setdefault(identity, []).append(
                    {name: it[kinds == kind] for name, it in columns.items()}
                )
    found: Durations = {}
    for identity, each in list(pieces.items())[:_MAX_KINDS]:
        columns = {name: np.concatenate([it[name] for it in each]) for name in each[0]}
        add_durations(found, identity, columns, np.lexsort([columns["step"], columns["line"]]))
    return found
