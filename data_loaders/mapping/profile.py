"""A small summary of a file's numbers. The mapping is proposed from this alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattline.data_loaders.mapping.numbers import NumberTable, Window

END_ROWS = 20_000  # of a longer file, the order of its lines is taken from this many at each end,
RARE_ROWS = 1_000  # and from this many of each template
END_VALUES = 2_500  # at each end of a column


@dataclass(frozen=True)
class Profile:
    """`columns` has a row for each (template, number); see `profile_columns`."""

    columns: pd.DataFrame
    sample: Window  # enough of the file's rows to show their order


def profile_columns(table: NumberTable) -> pd.DataFrame:
    """Return how each number behaves, with the columns of `reading.Behaviour`."""
    keys = [(id_, at) for id_, it in enumerate(table.templates) for at in range(len(it.numbers))]
    columns = [table.values(*key) for key in keys]
    ends = [
        np.r_[it[:END_VALUES], it[END_VALUES:][-END_VALUES:]] if len(it) > END_VALUES else it
        for it in columns
    ]
    ids = np.repeat(np.arange(len(keys)), [len(it) for it in ends]).astype(np.int64)
    values = pd.Series(np.concatenate([np.empty(0), *ends]))
    by_column = values.groupby(ids)
    change, low, high = by_column.diff(), by_column.transform("min"), by_column.transform("max")
    with np.errstate(invalid="ignore"):
        flags = {
            "values": np.ones(len(values), bool),
            "missing": values.isna(),
            "fractions": values % 1 > 0,
            "rises": change > 0,
            "unit_rises": change == 1,
            "falls": change < 0,
            "resets": (change < 0) & (values <= low + (high - low) / 4),
        }
    found = pd.DataFrame(flags).groupby(ids).sum().assign(distinct=by_column.nunique())
    found = found.reindex(range(len(keys)), fill_value=0)
    found.index = pd.Index(keys, tupleize_cols=False)
    return found


def sample_rows(table: NumberTable) -> Window:
    if len(table) <= 3 * END_ROWS:
        return Window(table, np.arange(len(table)))
    firsts = [table.rows(id_)[:RARE_ROWS] for id_ in range(len(table.templates))]
    ends = np.arange(END_ROWS), np.arange(len(table) - END_ROWS, len(table))
    rows = np.concatenate([*ends, *firsts])
    # With the rows on each side, which show what a rare line stands between.
    return Window(table, np.unique(np.r_[rows, rows - 1, rows + 1].clip(0, len(table) - 1)))
