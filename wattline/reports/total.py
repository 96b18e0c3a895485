"""What some runs used in all, whether or not they count in a ranking."""

import math
from collections.abc import Sequence

from wattline.analysis.energy.cost import Tariff, bill, measured_j
from wattline.reports.gpu_total import gpu_totals
from wattline.reports.host_total import total_host_energy_j
from wattline.reports.report import Report
from wattline.reports.sweep import SweepRun

PARTS = {"energy_j": "GPU", "cpu_energy_j": "CPU", "ram_energy_j": "RAM"}


class Total:
    """The sums over some runs. A sum is None if no run has that figure.

    `lacking` says for each figure how many runs lack it, or have only a part of it. Where that is
    more than none, the sum is a lower bound. `parts` are those of PARTS that some run has logged.
    """

    def __init__(self, runs: Sequence[SweepRun], tariff: Tariff) -> None:
        self.runs, self.tariff = runs, tariff
        self.summaries = read = [run.summary for run in runs if run.summary]
        by_model = gpu_totals(stretch for summary in read for stretch in summary.gpu_stretches)
        hours = by_model["seconds"].sort_values(ascending=False) / 3600
        self.hours_by_model = {str(model): float(each) for model, each in hours.items()}
        self.gpu_hours = sum(self.hours_by_model.values()) or None
        own_j = [summary.energy_j for summary in read if summary.energy_j is not None]
        self.energy_j = float(by_model["energy_j"].sum()) if own_j else None
        self.shared_gpus = not math.isclose(self.energy_j or 0, sum(own_j), rel_tol=1e-6)
        # The runs may share one sensor's error, so theirs add up and do not average out.
        uncertainty_j = sum(summary.energy_uncertainty_j or 0 for summary in read)
        self.uncertainty_j = self.energy_j and uncertainty_j * self.energy_j / sum(own_j)
        self.cpu_energy_j, self.ram_energy_j = total_host_energy_j(read)
        self.measured_j = measured_j(self.energy_j, self.cpu_energy_j, self.ram_energy_j)
        self.bill = bill(self.measured_j, tariff)
        known = [any(it.gpu_count for it in read), self.cpu_energy_j, self.ram_energy_j]
        self.parts = [part for part, is_known in zip(PARTS, known, strict=True) if is_known]
        whole = {
            "gpu_hours": sum(bool(it.gpu_stretches) for it in read),
            "energy_j": sum(it.energy_j is not None and not it.energy_partial for it in read),
            "cpu_energy_j": sum(it.cpu_energy_j is not None and not it.host_partial for it in read),
            "ram_energy_j": sum(it.ram_energy_j is not None and not it.host_partial for it in read),
        }
        self.lacking = {figure: len(runs) - count for figure, count in whole.items()}

    def to_json(self) -> Report:
        figures = {figure: getattr(self, figure) for figure in self.lacking}
        return {"runs": len(self.runs), **figures, **self.bill.to_json()}
