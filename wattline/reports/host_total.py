"""The CPU's and the RAM's energy over many runs, which may have shared a host."""

from collections.abc import Iterable

import pandas as pd

from wattline.reports.summary import HostStretch, Summary


def total_host_energy_j(summaries: Iterable[Summary]) -> tuple[float | None, float | None]:
    """Return the CPU's and the RAM's energy over all the runs; None where no run has one.

    Each run's own figure is its whole host's. So where runs were on one host at the same time,
    that time is counted once, at the mean of the powers that they read.
    """
    rows = [stretch for summary in summaries for stretch in summary.host_stretches]
    if not rows:
        return None, None
    starts = pd.DataFrame(rows, columns=list(HostStretch._fields)).assign(runs=1)
    starts["device"] = starts["device"].where(starts["device"] != "", starts.index.astype(str))
    ends = starts.assign(start_s=starts["end_s"], power_w=-starts["power_w"], runs=-1)
    changes = pd.concat([starts, ends], ignore_index=True).sort_values("start_s")
    by_device = changes.groupby(["part", "device"])
    now = by_device[["power_w", "runs"]].cumsum()
    energy_j = now["power_w"] / now["runs"].where(now["runs"] > 0) * -by_device["start_s"].diff(-1)
    totals = energy_j.groupby(changes["part"]).sum().to_dict()
    return totals.get("cpu"), totals.get("ram")
