"""Writes a DataFrame of readings as the rows of a gpu.csv."""

import numpy as np
import pandas as pd

from wattline.analysis.clocks.links import zone_suffix
from wattline.recorder.gpu_csv import COLUMNS


def as_csv(table: pd.DataFrame, utc_offset_s: float) -> bytes:
    """Returns rows with no header. `time` is in ms since 1970, and is written in the given zone.

    Columns of gpu.csv that the table lacks stay empty, and others are left out.
    """
    wall = (table["time"].to_numpy() + round(utc_offset_s * 1000)).astype("datetime64[ms]")
    stamps = np.char.add(np.datetime_as_string(wall), zone_suffix(utc_offset_s))
    rows = table.assign(time=stamps).reindex(columns=COLUMNS)
    return rows.to_csv(header=False, index=False, lineterminator="\n").encode()
