"""Finds the readings that cannot be true, so that one bad cell changes no energy."""

from itertools import pairwise

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats, Ints, Mask
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import note_lines
from wattline.recorder.gpus import MAX_POWER_OVER_LIMIT

# By reading: the column that bounds it, by what factor, and the warning.
_BOUNDS = {
    "power_w": ("power_limit_w", MAX_POWER_OVER_LIMIT, "Power readings over twice the GPU's limit"),
    "memory_mib": ("memory_total_mib", 1.5, "Memory readings far over the GPU's total"),
}
_SPIKE = (
    "A power spike of {:,.0f} W is far above the other readings, and may be a glitch. It is"
    " counted, since the file gives no power limit to judge by."
)
_SPIKE_FACTOR = 4.0
_LEAST_SPIKE_W = 500.0
_MOST_SPIKES = 8
_ROWS_PER_SPIKE = 20
_MOST_OVER = 20  # past this many, and a tenth of the readings, it is the bound that is wrong


class ReadingChecks:
    """Compares readings with their GPU's power limit and total memory, block by block."""

    def __init__(self, info: SourceInfo, context: ReadContext) -> None:
        self._info = info
        self._wrong_bounds: tuple[str, ...] = context.hints.get("wrong_bounds", ())
        self._rows = dict.fromkeys(_BOUNDS, 0)
        self._over = dict.fromkeys(_BOUNDS, 0)
        self._highest_w = np.zeros(_MOST_SPIKES + 1)  # in rising order

    def blank_impossible(self, part: dict[str, Floats], gpus: Ints, lines: Ints) -> None:
        """Empty the readings in `part` that are far over their GPU's limit or total."""
        for role, (column, factor, what) in _BOUNDS.items():
            if role in part and column in part and role not in self._wrong_bounds:
                too_high = self._over_bound(part[role] / factor, part[column], column, gpus)
                over = np.flatnonzero(too_high)
                counts = self._over[role] + np.arange(1, len(over) + 1)
                if (counts > np.maximum(_MOST_OVER, (self._rows[role] + over) / 10)).any():
                    raise Reread(wrong_bounds=(*self._wrong_bounds, role))
                self._over[role] += len(over)
                part[role] = np.where(too_high, np.nan, part[role]) if len(over) else part[role]
                text = f"{what} cannot be true, and were left out."
                note_lines(self._info, "warning", text, lines[over])
            if role in part:
                self._rows[role] += len(gpus)
        power_w = part.get("power_w", np.empty(0))
        higher = np.flatnonzero(power_w > self._highest_w[0])
        if len(higher_w := power_w[higher[gpus[higher] >= 0]]):
            both_w = np.partition(np.append(self._highest_w, higher_w), len(higher_w))
            self._highest_w = np.sort(both_w[len(higher_w) :])

    def finish(self) -> None:
        """Raise Reread if a bound proves wrong. With no limit, a spike is kept but pointed out."""
        for role, over in self._over.items():
            if 2 * over > self._rows[role]:
                raise Reread(wrong_bounds=(*self._wrong_bounds, role))
        if any(gpu.power_limit_w for gpu in self._info.gpus.values()):
            return
        most = min(_MOST_SPIKES, self._rows["power_w"] // _ROWS_PER_SPIKE)
        for lower_w, higher_w in pairwise(self._highest_w[-most - 1 :]):
            if higher_w > max(_SPIKE_FACTOR * lower_w, _LEAST_SPIKE_W) and lower_w > 0:
                self._info.note("warning", _SPIKE.format(higher_w))
                return

    def _over_bound(self, values: Floats, bounds: Floats, column: str, gpus: Ints) -> Mask:
        """Whether each row is over its bound. A row that states none has its GPU's latest."""
        earlier = [getattr(gpu, column) or np.nan for gpu in self._info.gpus.values()]
        bounds = np.where(bounds > 0, bounds, np.nan)
        if not np.fmax.reduce(values) > np.fmin.reduce([*earlier, np.fmin.reduce(bounds)]):
            return np.zeros(len(values), bool)
        filled = pd.Series(bounds).groupby(gpus).ffill().to_numpy()
        filled = np.where(np.isnan(filled), np.array([*earlier, np.nan, np.nan])[gpus], filled)
        return (values > filled) & (gpus >= 0)
