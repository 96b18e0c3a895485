"""What some runs used in all, whether or not they count in a ranking."""

import math
from collections.abc import Sequence

from wattline.analysis.energy.cost import Tariff, bill, measured_j
from wattline.reports.report import Report
from wattline.reports.stretches import counted_once
from wattline.reports.sweep import PARTS, SweepRun


class Total:
    """The sums over some runs, with what they shared counted once.

    A sum is None if no run has that figure. `lacking` says for each figure how many runs lack it,
    or have only a part of it. Where that is more than none, the sum is a lower bound. `parts` are
    those of PARTS that some run has logged.
    """

    def __init__(self, runs: Sequence[SweepRun], tariff: Tariff) -> None:
        self.runs, self.tariff = runs, tariff
        self.summaries = read = [run.summary for run in runs if run.summary]
        used = counted_once(stretch for summary in read for stretch in summary.stretches)
        hours = used[used["part"] == "gpu"].groupby("model")["seconds"].sum() / 3600
        self.hours_by_model = {str(k): it for k, it in hours.sort_values(ascending=False).items()}
        self.gpu_hours = sum(self.hours_by_model.values()) or None
        parts_j = used.groupby("part")["energy_j"].sum().to_dict()
        own_j = [summary.energy_j for summary in read if summary.energy_j is not None]
        self.energy_j = parts_j.get("gpu") if own_j else None
        self.cpu_energy_j, self.ram_energy_j = parts_j.get("cpu"), parts_j.get("ram")
        self.shared_gpus = not math.isclose(self.energy_j or 0, sum(own_j), rel_tol=1e-6)
        # The runs may share one sensor's error, so theirs add up and do not average out.
        uncertainty_j = sum(summary.energy_uncertainty_j or 0 for summary in read)
        self.uncertainty_j = self.energy_j and uncertainty_j * self.energy_j / sum(own_j)
        self.measured_j = measured_j(self.energy_j, self.cpu_energy_j, self.ram_energy_j)
        self.bill = bill(self.measured_j, tariff)
        self.parts = [part for part in PARTS if any(part in it.logged for it in read)]
        whole = {"gpu_hours": sum(any(s.part == "gpu" for s in it.stretches) for it in read)}
        whole |= {part: sum(part in it.logged - it.unread for it in read) for part in PARTS}
        self.lacking = {figure: len(runs) - count for figure, count in whole.items()}

    def to_json(self) -> Report:
        figures = {figure: getattr(self, figure) for figure in self.lacking}
        return {"runs": len(self.runs), **figures, **self.bill.to_json()}
