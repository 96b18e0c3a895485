"""Reads the columns of a table that state how long training or evaluation took."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattline.data_loaders.durations import UNIT_S, add_durations, read_duration_key
from wattline.data_loaders.tables import DurationId, Durations
from wattline.data_loaders.tabular.cells import Cells, Mask, numbers
from wattline.data_loaders.tabular.layout import TableLayout


def is_duration(layout: TableLayout, name: str) -> bool:
    """Whether a column is worth reading as a duration. A table with a clock needs only eval's."""
    key = None if layout.readings else read_duration_key(name)
    return key is not None and (key.split == "eval" or not layout.time)


def read_durations(
    cells: Cells,
    thousands: str,
    positions: Mapping[str, NDArray[Any]],
    trains: Mask,
    evaluates: Mask,
) -> Durations:
    """`positions` has each row's time_s, step, epoch and rank. The masks say what a row holds."""
    found: Durations = {}
    if not any(map(read_duration_key, cells.columns)):
        return found
    first_rank = positions["rank"] <= 0
    columns = {name: positions[name] for name in ("time_s", "step", "epoch")}
    columns["line"] = cells.lines.astype(np.float64)
    has_data_time = np.zeros(len(cells), bool)
    for name in cells.columns:
        if name.endswith("data_time"):
            has_data_time[cells.rows_of(name)] = True
    for name, column in cells.columns.items():
        if not (plain := read_duration_key(name)):
            continue
        # Where the table has a clock, only the lengths of evaluations matter.
        if plain.split != "eval" and not np.isnan(positions["time_s"]).any():
            continue
        wanted = first_rank & (np.isnan(positions["time_s"]) | (plain.split == "eval"))
        stated = np.full(len(cells), np.nan)
        units = {unit: seconds / (plain.unit_s or 1) for unit, seconds in UNIT_S.items()}
        stated[cells.rows_of(name)] = numbers(column, thousands, units).values
        columns["seconds"] = plain.seconds(stated)
        with_data_time = read_duration_key(name, beside_data_time=True) or plain
        per_step = has_data_time & (with_data_time != plain)
        for key, rows in ((plain, ~per_step), (with_data_time, per_step)):
            for on_eval_row in (False, True):
                identity = DurationId(key.kind, name, key.split, on_eval_row)
                chosen = rows & wanted & ((evaluates & ~trains) == on_eval_row)
                add_durations(found, identity, columns, np.flatnonzero(chosen))
    return found
