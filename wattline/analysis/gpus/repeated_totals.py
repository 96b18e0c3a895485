"""Finds totals of energy that count the same GPUs, as when each rank runs its own CodeCarbon.

Such logs name neither the host nor the GPUs. But two that read the same sensors agree far more
closely than two machines do.
"""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter

ROUNDING_S = 0.5  # of each stamp
MAX_DIFFERENCE = 0.03


def mark_repeated_totals(gpus: Sequence[Gpu]) -> None:
    """Set `repeats` on each total that agrees with a longer one, or with an earlier file's."""
    totals = [gpu for gpu in gpus if gpu.totals_only and not gpu.repeats]
    counted: list[Gpu] = []
    for gpu in sorted(totals, key=lambda gpu: round(gpu.span[0] - gpu.span[1])):
        # A file's runs that overlap are "total", "total 2" and so on.
        rivals = (it for it in counted if it.index.split()[0] == gpu.index.split()[0])
        gpu.repeats = next((rival for rival in rivals if agrees(gpu, rival)), None)
        counted += [] if gpu.repeats else [gpu]


def agrees(gpu: Gpu, other: Gpu) -> bool:
    """Whether their energies differ by no more than their different starts and ends explain."""
    own, others = gpu.curves("power_w"), other.curves("power_w")
    rows = [np.r_[0, curve.breaks - 1, curve.breaks, len(curve) - 1] for curve in own]
    edges_s = np.sort(np.concatenate([c.at(at) for c, at in zip(own, rows, strict=True)]))
    own_j, other_j = (
        np.diff(EnergyMeter([it]).energy_j(edges_s))[::2].sum() for it in (gpu, other)
    )
    logged_s = np.concatenate([curve.at(slice(None)) for curve in others])
    apart_s = sum(np.abs(logged_s - edge_s).min() + ROUNDING_S for edge_s in edges_s)
    share = min(apart_s / np.diff(edges_s)[::2].sum(), MAX_DIFFERENCE)
    return bool(abs(own_j - other_j) <= share * own_j)
