"""Adds up who used which GPU in which month, for `wattline usage` and the Usage page."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Any

from wattline.analysis.energy.cost import Tariff, bill
from wattline.analysis.units import DASH, J_PER_WH, format_money, format_value
from wattline.live.jobs.record import FILE_NAME, SIMULATED_SUFFIX, JobRecord, UsageTotals
from wattline.reports.export import csv_cell
from wattline.store.errors import StoreError
from wattline.store.tariff import read_tariff

GROUPINGS = ("user", "gpu")
HOLDER_NAMES = {"unknown": "Unseen processes", "unused": "Unused"}
HEADINGS = ("GPU-hours", "Held idle, h", "kWh", "Cost")
ESTIMATE_NOTE = "≈ marks energy that includes a share of a shared GPU, which is an estimate."


@dataclass(frozen=True)
class UsageRow:
    month: str | None  # None for several months together
    name: str  # of a user or a GPU
    kind: str  # "job", "unknown", "unused" or "total"
    gpu_hours: float
    idle_hours: float  # held by a job, and idle
    energy_kwh: float | None
    estimated_kwh: float  # the part of the energy that is a share of a shared GPU
    cost: float | None

    @property
    def label(self) -> str:
        if self.kind in HOLDER_NAMES and self.name:
            return f"{self.name}, {HOLDER_NAMES[self.kind].lower()}"
        return self.name or HOLDER_NAMES.get(self.kind, "Total")

    def cells(self, currency: str | None) -> list[str]:
        """Returns the figures as text, in the order of HEADINGS."""
        about = "≈ " if self.estimated_kwh and self.kind != "total" else ""
        return [
            _figure(self.gpu_hours),
            DASH if self.kind == "unused" else _figure(self.idle_hours),
            about + _figure(self.energy_kwh),
            (about if self.cost else "") + format_money(self.cost, currency),
        ]


class Usage:
    """The usage of the hosts that share a data folder: the real ones, or the simulated ones."""

    def __init__(self, data_dir: Path, by: str = "user", simulated: bool = False) -> None:
        if by not in GROUPINGS:
            raise StoreError("Usage is by user or by gpu.")
        self.by, self.simulated = by, simulated
        self.tariff: Tariff = read_tariff(data_dir)
        folders = [path.parent for path in sorted(data_dir.glob(f"state/live/*/{FILE_NAME}"))]
        folders = [each for each in folders if each.name.endswith(SIMULATED_SUFFIX) == simulated]
        self._totals: dict[str, dict[tuple[str, str], UsageTotals]] = {}
        for folder in folders:
            host = folder.name.removesuffix(SIMULATED_SUFFIX) if len(folders) > 1 else ""
            for month, holder, name, totals in JobRecord(folder).usage(by_gpu=by == "gpu"):
                label = name if by == "user" else f"{host} GPU {name}".strip()
                of_month = self._totals.setdefault(month, defaultdict(UsageTotals))
                of_month[label, holder].add(totals)
        self.months = sorted(self._totals)

    def rows(self, month: str | None = None) -> list[UsageRow]:
        """Returns the rows of one month or of all together. They add up to `total`."""
        summed: dict[tuple[str, str], UsageTotals] = defaultdict(UsageTotals)
        for each in self._chosen(month):
            for key, totals in self._totals[each].items():
                summed[key].add(totals)
        rows = [self._row(month, *key, [totals]) for key, totals in summed.items()]
        if self.by == "user":
            return sorted(rows, key=lambda row: (row.kind, -row.gpu_hours))
        return sorted(rows, key=lambda row: (len(row.name), row.name, row.kind))

    def total(self, month: str | None = None) -> UsageRow:
        parts = [totals for each in self._chosen(month) for totals in self._totals[each].values()]
        return self._row(month, "", "total", parts)

    def as_json(self, month: str | None = None) -> dict[str, Any]:
        return {
            "by": self.by,
            "simulated": self.simulated,
            "currency": self.tariff.currency,
            "rows": [asdict(row) for each in self._chosen(month) for row in self.rows(each)],
            "total": asdict(self.total(month)),
        }

    def as_csv(self, month: str | None = None) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        names = [self.by if each.name == "name" else each.name for each in fields(UsageRow)]
        writer.writerow([*names, "currency", "simulated"])
        for row in (row for each in self._chosen(month) for row in self.rows(each)):
            cells = [*astuple(row), self.tariff.currency, str(self.simulated).lower()]
            writer.writerow(map(csv_cell, cells))
        return text.getvalue()

    def _chosen(self, month: str | None) -> list[str]:
        if month and not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise StoreError("Give the month as YYYY-MM, such as 2026-03.")
        return [each for each in self.months if each == month or not month]

    def _row(
        self, month: str | None, name: str, kind: str, parts: Iterable[UsageTotals]
    ) -> UsageRow:
        totals = UsageTotals()
        for part in parts:
            totals.add(part)
        energy_j = totals.energy_j if totals.metered_s else None
        return UsageRow(
            month or None,
            name,
            kind,
            totals.seconds / 3600,
            totals.idle_s / 3600,
            None if energy_j is None else energy_j / J_PER_WH / 1000,
            totals.estimated_j / J_PER_WH / 1000,
            bill(energy_j, self.tariff).money,
        )


def _figure(value: float | None) -> str:
    if value is None or value < 1:
        return format_value(value and float(f"{value:.2g}"))
    return f"{value:,.1f}"
