"""A small summary of a file's numbers. The mapping is proposed from this alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats
from wattline.data_loaders.mapping.numbers import NumberTable, Window
from wattline.data_loaders.mapping.reading import Behaviour

END_ROWS = 20_000  # of a longer file, the order of its lines is taken from this many at each end,
RARE_ROWS = 1_000  # and from this many of each template
END_VALUES = 2_500  # at each end of a column
_COUNTS = pd.Index(Behaviour._fields)


@dataclass(frozen=True)
class Profile:
    """`columns` has a row for each (template, number); see `profile_columns`."""

    columns: pd.DataFrame
    sample: Window  # enough of the file's rows to show their order


def profile_columns(table: NumberTable) -> pd.DataFrame:
    """Return how each number behaves, with the columns of `reading.Behaviour`."""
    keys = [(id_, at) for id_, it in enumerate(table.templates) for at in range(len(it.numbers))]
    # `groupby` would take longer than all the rest of reading a small log.
    rows = np.array([_behaviour(table.values(*key)) for key in keys], np.int64)
    index = pd.Index(keys, dtype="object", tupleize_cols=False)
    return pd.DataFrame(rows.reshape(-1, len(_COUNTS)), index, _COUNTS)


def _behaviour(values: Floats) -> Behaviour:
    if len(values) > 2 * END_VALUES:
        values = np.r_[values[:END_VALUES], values[-END_VALUES:]]
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return Behaviour(len(values), len(values))
    with np.errstate(invalid="ignore"):
        change = values[1:] - values[:-1]
        is_low = values[1:] <= known[0] + (known[-1] - known[0]) / 4
        kinds = known % 1 > 0, change > 0, change == 1, change < 0, (change < 0) & is_low
    counts = map(np.count_nonzero, (*kinds, np.append(True, known[1:] != known[:-1])))
    return Behaviour(len(values), len(values) - len(known), *map(int, counts))


def sample_rows(table: NumberTable) -> Window:
    if len(table) <= 3 * END_ROWS:
        return Window(table, np.arange(len(table)))
    firsts = [table.rows(id_)[:RARE_ROWS] for id_ in range(len(table.templates))]
    ends = np.arange(END_ROWS), np.arange(len(table) - END_ROWS, len(table))
    rows = np.concatenate([*ends, *firsts])
    # With the rows on each side, which show what a rare line stands between.
    return Window(table, np.unique(np.r_[rows, rows - 1, rows + 1].clip(0, len(table) - 1)))
