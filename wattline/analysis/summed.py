"""Several GPUs' readings added up, as one curve that grows with them."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.gpus import Gpu
from wattline.columns.readings import Readings

PIECE_ROWS = 2**19


def pace_setter(gpus: Sequence[Gpu], quantity: str) -> Gpu:
    """The GPU at whose readings the sum is taken: the one that is read most often."""

    def interval_s(gpu: Gpu) -> float:
        usual = [p.readings[quantity].usual_interval_s for p in gpu.parts if quantity in p.readings]
        return float(f"{min(usual):.1g}")

    return min(gpus, key=interval_s)


def extend_sum(total: Readings, gpus: Sequence[Gpu], quantity: str) -> None:
    """Add each GPU's nearest reading. Where one of them has none, the sum has a hole."""
    pace = pace_setter(gpus, quantity)
    done = total.times_s[-1] if len(total) else -np.inf
    everyone_until = min(max(curve.span[1] for curve in gpu.curves(quantity)) for gpu in gpus)
    for curve in sorted(pace.curves(quantity), key=lambda curve: curve.span):
        bounds = curve.scale.back(np.array([done, everyone_until]))
        first, last = np.searchsorted(curve.keys, bounds, "right")
        for at in range(first, last, PIECE_ROWS):
            rows = slice(at, min(at + PIECE_ROWS, last))
            times = curve.at(rows)
            values = curve.values[rows].copy()
            for gpu in gpus:
                if gpu is not pace:
                    values += gpu.nearest(quantity, times)
            read = np.isfinite(values) & (times > done)
            after_unread = times[1:][read[1:] & np.isnan(values[:-1])]
            resumed = np.concatenate([after_unread, curve.at(np.append(0, curve.breaks))])
            total.add(times[read], values[read], resumed)
