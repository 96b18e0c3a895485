"""Finds a table's columns of CPU and RAM power or energy, and turns them into power readings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats, ForwardFill
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import Cells, note_lines
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.readings import MOST_WATTS, rises, unnamed_power

_COUNTER_WORDS = {"counter", "cumulative", "total", "uj"}


@dataclass(frozen=True)
class HostColumn:
    name: str
    role: str  # "power_w" or "energy_counter_j"
    scale: float
    # A row has a reading, a counter's value, or the energy since the row before.
    holds: str
    rows: tuple[str, str] | None  # a column and its cell, if only such rows are about this part
    _carry: ForwardFill = field(default_factory=ForwardFill)

    def power(self, host: str, time_s: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return each row's moment, or else its span's start and end, and its power."""
        if self.holds == "reading":
            return time_s[:, None], values
        starts_s = self._carry.above(f"seconds {host}", time_s)
        seconds = np.where(time_s > starts_s, time_s - starts_s, np.nan)
        if self.holds == "counter":
            values = self._carry.change(f"joules {host}", values)
        return np.stack([starts_s, time_s], axis=1), values / seconds


def find_host_columns(head: TableHead) -> dict[str, HostColumn]:
    """Return the column of each part, such as "cpu" or "ram 1". Energy is preferred to power.

    The part is in the column's name, or else in a column such as `zone`, row by row.
    """
    zones = [(name, it) for name in head.labelled("zone") for it in dict.fromkeys(head.texts(name))]
    plain = [it for it in head.names if zones and columns.is_plain_power(it)]
    named = [(it, it, None) for it in head.names if it != head.choices.power]
    found: dict[str, HostColumn] = {}
    for title, name, rows in named + [(f"{z[1]} {it}", it, z) for it in plain for z in zones]:
        match = columns.match_host(title, head.names)
        if match and head.is_numeric(name) and (column := _column(head, name, match, rows)):
            rival = found.setdefault(match.gpu or "", column)
            if head.texts(name) and (not head.texts(rival.name) or rival.role > column.role):
                found[match.gpu or ""] = column
    # A column for the whole CPU is the sum of those for its sockets.
    return {part: it for part, it in found.items() if part[:3] == part or part[:3] not in found}


def _column(
    head: TableHead, name: str, match: columns.ColumnMatch, rows: tuple[str, str] | None
) -> HostColumn | None:
    scale = columns.RULES[match.role].units.get(head.unit(name) or match.unit or "")
    if match.role == "power_w":
        scale = scale or unnamed_power(head, name, quiet=False).scale
        holds = "reading"
    elif not scale:
        text = f"The column {name!r} was not read. Add its unit to its name, as in `{name} (J)`."
        head.info.note("warning", text)
        return None
    elif head.varies(name) and (rises(head, name) or _COUNTER_WORDS & match.family):
        holds = "counter"
    else:
        head.info.note("assumed", f"The column {name!r} was read as energy since the row before.")
        holds = "energy"
    return HostColumn(name, match.role, scale, holds, rows)


def read_host(
    parts: dict[str, HostColumn], hosts: str, cells: Cells, time_s: Floats, info: SourceInfo
) -> pd.DataFrame | None:
    """Read these parts for each host in the column `hosts`.

    A span's mean power becomes two readings, so that its energy is exact.
    """
    frames = []
    for part, column in parts.items():
        values = cells.numbers(column.name, columns.RULES[column.role].units, column.scale).values
        usable, (codes, names) = np.isfinite(time_s) & np.isfinite(values), cells.labels(hosts)
        if column.rows:
            usable &= cells.where(column.rows[0], column.rows[1].__eq__)
        for code in np.unique(codes[usable]):
            rows = usable & (codes == code)
            times_s, power_w = column.power(names[code], time_s[rows], values[rows])
            text = f"Cells of {column.name!r} that hold no possible reading were left empty."
            note_lines(info, "warning", text, cells.lines[rows][power_w > MOST_WATTS])
            # A counter that falls has wrapped. The spans on both sides stand in for that one.
            if (kept := (power_w >= 0) & (power_w <= MOST_WATTS)).any():
                frame = {"host": names[code], "gpu": part, "time_s": times_s[kept].ravel()}
                frames.append(frame | {"power_w": power_w[kept].repeat(times_s.shape[1])})
    return pd.concat(map(pd.DataFrame, frames), ignore_index=True) if frames else None
