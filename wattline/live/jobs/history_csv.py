"""Writes the rows of live/jobs/history.py as those of a gpu.csv."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wattline.live.prometheus.dcgm import iso_stamps
from wattline.live.readings.copying import COLUMNS

PEAK_WIDTH_S = 0.001
PEAK_NEIGHBOURS = 2  # a row's peak is written unless one this near is higher


def as_csv(
    kept: Mapping[str, Sequence[object]],
    host: str,
    gpu: int,
    device: Mapping[str, object],
    utc_offset_s: float,
) -> bytes:
    """`device` has the values that only the first row states, such as the GPU's name."""
    table = _as_samples(pd.DataFrame(kept)).assign(host=host, gpu=gpu)
    table["time"] = iso_stamps(table["time"].to_numpy(), utc_offset_s)
    for name, value in device.items():
        table[name] = pd.Series({0: value})
    table = table.reindex(columns=COLUMNS)
    return table.to_csv(header=False, index=False, lineterminator="\n").encode()


def _as_samples(kept: pd.DataFrame) -> pd.DataFrame:
    """Returns samples whose trapezoids have the rows' energy, and which reach their peaks."""
    start_s, seconds, mean_w = kept["start_s"], kept["seconds"], kept["mean_w"]
    end_s, middle_s = start_s + seconds, start_s + seconds / 2
    first = ~((start_s - end_s.shift()).abs() < PEAK_WIDTH_S)
    last = first.shift(-1, fill_value=True)
    # Between rows of unlike length, a straight line from middle to middle would miss energy.
    uneven = ~first & ((seconds - seconds.shift()).abs() > 0.05 * seconds)
    energy_j = mean_w * seconds
    between_w = (energy_j + energy_j.shift()) / (seconds + seconds.shift())
    peak_w = kept["peak_w"]
    before_w = peak_w.shift().rolling(PEAK_NEIGHBOURS, min_periods=1).max().fillna(0)
    after_w = peak_w[::-1].rolling(PEAK_NEIGHBOURS + 1, min_periods=1).max()[::-1]
    peaks = (peak_w > before_w) & (peak_w >= after_w) & (peak_w > mean_w + 0.001)
    figures = kept[[name for name in COLUMNS if name in kept and name != "gpu"]]
    parts = [
        figures.assign(time=start_s, power_w=mean_w, after_gap="1")[first],
        figures.assign(time=start_s, power_w=between_w)[uneven],
        figures.assign(time=middle_s, power_w=mean_w),
        figures.assign(time=middle_s + PEAK_WIDTH_S, power_w=peak_w)[peaks],
        figures.assign(time=middle_s + 2 * PEAK_WIDTH_S, power_w=mean_w)[peaks],
        figures.assign(time=end_s, power_w=mean_w)[last],
    ]
    table = pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
    times_ms = (table["time"] * 1000).round().astype(np.int64)
    return table.assign(time=times_ms, power_w=table["power_w"].round(3))
