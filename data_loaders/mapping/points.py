"""Picks the points of each curve from a window of rows: all of them, or one for each pass."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats, Ints, Mask, factorize, previous, rows_by_code
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import LineRows, role_column
from wattline.data_loaders.mapping.reading import Curve, LineReading, Origin
from wattline.data_loaders.names import words
from wattline.data_loaders.tables import CurveRows, SourceInfo
from wattline.data_loaders.tabular.cells import note_lines

PLACES = pd.Index(["time_s", "step", "epoch", "line"], dtype="object")
_PLACEHOLDER = "Negative losses were left out: pipeline stages that compute no loss print them."


class PointPicker:
    def __init__(self, curves: list[Curve], info: SourceInfo, left_out: Container[int]) -> None:
        self._curves, self._info = curves, info
        self._last: dict[object, tuple[float, float]] = {}  # by series, to go on in the next window
        # Curves from the same rows are taken together, and share their places.
        bundles: dict[object, list[int]] = {}
        for at, curve in enumerate(curves):
            if at in left_out:
                continue
            line, number = curve.origins[0]
            # A table's cells may be empty, and some points are left out by their values.
            is_alone = line.template.is_table or line.is_bar or number.values == "not negative"
            key = at if is_alone else (number.values, *(it.line for it in curve.origins))
            bundles.setdefault(key, []).append(at)
        self._bundles = list(bundles.values())

    def read(
        self, window: Window, lines: LineRows, by_row: dict[str, Floats]
    ) -> Iterator[CurveRows]:
        """`by_row` has each row's PLACES, its rank, and the count and total that it prints."""
        groups, rows_of = np.nan_to_num(role_column(window, lines, "group")), dict(lines)
        for ids in self._bundles:
            found = [_values(window, self._curves[at].origins, rows_of) for at in ids]
            rows, first = found[0][0], self._curves[ids[0]].origins[0]
            if not len(rows):
                continue
            owners = by_row["rank"][rows] * 2**32 + groups[rows]
            is_one = (owners == owners[0]).all()
            for own in [slice(None)] if is_one else rows_by_code(factorize(owners)[0]):
                row = rows[own][0]
                rank, group = int(by_row["rank"][row]), first.line.group
                name = "_".join([*words(group.label), f"{groups[row]:g}"]) if group else ""
                at = {key: _take(it, rows[own]) for key, it in by_row.items()}
                values = _frame([it[own] for _, it in found], pd.Index(ids))
                places = _frame([at[key] for key in PLACES], PLACES)
                if first.number.values not in ("points", "result") or first.line.is_bar:
                    values, kept = self._reduced((ids[0], rank, name), first, values, at)
                    places = places[kept]
                if len(places):
                    yield CurveRows(places, values, rank, name)

    def _reduced(
        self, series: object, origin: Origin, values: pd.DataFrame, at: dict[str, Floats]
    ) -> tuple[pd.DataFrame, Mask]:
        """Return the values that count, and flag the rows at which they lie."""
        line, number = origin
        first, how = values.iloc[:, 0].to_numpy(), number.values
        steps, epochs = (np.nan_to_num(at[key], nan=-1) for key in ("step", "epoch"))
        last_step, last_mark = self._last.get(series, (np.nan, np.nan))
        moved = steps != previous(steps, last_step)
        if how == "not negative":
            kept = ~(first < 0)
            note_lines(self._info, "assumed", _PLACEHOLDER, at["line"][~kept].astype(np.int64))
            return values[kept], kept
        if how in ("points", "result"):
            # A bar is drawn again with the same values. A finished evaluation at a new step is new.
            is_per_step = (number.split, number.per) == ("train", "step")
            marks = steps if is_per_step else np.nan_to_num(first, nan=np.inf, posinf=np.inf)
            is_done = (line.split != "train") & (at["count"] == at["total"])
            kept = (marks != previous(marks, last_mark)) | (is_done & moved)
            self._last[series] = steps[-1], marks[-1]
            return values[kept], kept
        is_unfinished = (
            at["count"] < at["total"] if how == "finished" else np.zeros(len(first), bool)
        )
        rows = np.flatnonzero(~is_unfinished)
        starts = epochs[rows] != previous(epochs[rows], last_mark)
        if line.split != "train":
            starts |= moved[rows]
        if line.split != "train" or (epochs < 0).all():
            starts |= (np.diff(at["count"][rows], prepend=np.nan) < 0) | (how == "finished")
        if len(rows):
            self._last[series] = steps[rows[-1]], epochs[rows[-1]]
        # Rows before the first start belong to a pass that already has its point.
        passes, kept = np.cumsum(starts), np.zeros(len(first), bool)
        kept[rows[(np.diff(passes, append=np.inf) > 0) & (passes > 0)]] = True
        if how == "mean":
            return values[passes > 0].groupby(passes[passes > 0]).mean(skipna=False), kept
        return values[kept], kept


def _frame(columns: list[Floats], names: "pd.Index[Any]") -> pd.DataFrame:
    """One block is several times quicker to make and to read than a column each."""
    return pd.DataFrame(np.stack(columns).T, columns=names, copy=False)


def _take(column: Floats, rows: Ints) -> Floats:
    return column if len(rows) == len(column) else column[rows]


def _values(
    window: Window, origins: list[Origin], rows_of: dict[LineReading, Ints]
) -> tuple[Ints, Floats]:
    """Return the rows and the values of a curve, in file order."""
    pieces = [
        window.number(line.id, it.index, rows_of[line]) for line, it in origins if line in rows_of
    ]
    if len(pieces) < 2:
        return pieces[0] if pieces else (np.empty(0, np.int64), np.empty(0))
    rows, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable")
    return rows[order], values[order]
