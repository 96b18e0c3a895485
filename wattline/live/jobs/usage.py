"""Adds up who used which GPU in which month, for `wattline usage` and the Usage page."""

import math
import re
from collections.abc import Hashable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wattline.analysis.energy.cost import bill
from wattline.analysis.units import DASH, J_PER_WH, format_money, format_value, format_watt_hours
from wattline.live.jobs.record import FILE_NAME, SIMULATED_SUFFIX, JobRecord, UsageKey, UsageTotals
from wattline.reports.export import csv_cell
from wattline.store.errors import StoreError
from wattline.store.state.tariff import read_tariff

if TYPE_CHECKING:
    import pandas as pd

GROUPINGS = ("user", "gpu")
HOLDER_NAMES = {"unknown": "Unseen processes", "unused": "Unused"}
EXPORTED_NAMES = {"holder": "kind"}
ESTIMATE_NOTE = "≈ marks energy that includes a share of a shared GPU, which is an estimate."
SUMS = [each.name for each in fields(UsageTotals)]
J_PER_KWH = 1000 * J_PER_WH


class Usage:
    """The usage of the hosts that share a data folder: the real ones, or the simulated ones.

    Its tables have these columns:

    - `month`, or None for several months together;
    - `name`, of a user or a GPU;
    - `holder`: "job", "unknown", "unused", or "total";
    - `gpu_hours`, and the `idle_hours` among them in which a job held an idle GPU;
    - `energy_kwh`, and the `estimated_kwh` of it that are a share of a shared GPU;
    - `cost`. This and the energy are NaN where they are not known.
    """

    def __init__(self, data_dir: Path, by: str = "user", simulated: bool = False) -> None:
        import pandas as pd  # slow to import, and a server loads this module as it starts

        if by not in GROUPINGS:
            raise StoreError("Usage is by user or by gpu.")
        self.by, self.simulated, self.tariff = by, simulated, read_tariff(data_dir)
        folders = [path.parent for path in sorted(data_dir.glob(f"state/live/*/{FILE_NAME}"))]
        folders = [each for each in folders if each.name.endswith(SIMULATED_SUFFIX) == simulated]
        rows = [(each.name, *row) for each in folders for row in JobRecord(each).usage()]
        table = pd.DataFrame(rows, columns=["host", *UsageKey._fields, *SUMS])
        host = table["host"].str.removesuffix(SIMULATED_SUFFIX) + " " if len(folders) > 1 else ""
        gpu = host + ("GPU " + table["gpu"].astype(str))
        table["name"] = table["user"] if by == "user" else gpu
        self._table = table.astype(dict.fromkeys(SUMS, float))
        self.months: list[str] = sorted(table["month"].unique())

    def by_month(self, month: str | None = None) -> "pd.DataFrame":
        """Returns a row for each month, name and holder; with `month`, only that month's."""
        return self._summed(self._of(month))

    def rows(self, month: str | None = None) -> "pd.DataFrame":
        """Returns a row for each name and holder, in one month or in all together."""
        return self._summed(self._of(month).assign(month=month or None))

    def total(self, month: str | None = None) -> "pd.DataFrame":
        """Returns one row, the sum of `rows`."""
        sums = self._of(month)[SUMS].sum().to_frame().T
        return self._summed(sums.assign(month=month or None, name="", holder="total"))

    def as_text(self, month: str | None, in_kwh: bool = True) -> list[list[str]]:
        """Returns a table for people to read: a header, the `rows` and their total."""
        name, energy = "User" if self.by == "user" else "GPU", "kWh" if in_kwh else "Energy"
        lines = [[name, "GPU-hours", "Held idle, h", energy, "Cost"]]
        for row in _records(self.rows(month)) + _records(self.total(month)):
            about = "≈ " if row["estimated_kwh"] and row["kind"] != "total" else ""
            idle = DASH if row["kind"] == "unused" else _figure(row["idle_hours"])
            kwh, cost = row["energy_kwh"], format_money(row["cost"], self.tariff.currency)
            energy = _figure(kwh) if in_kwh or kwh is None else format_watt_hours(kwh * J_PER_KWH)
            figures = _figure(row["gpu_hours"]), idle, about + energy
            lines.append(
                [label(row["name"], row["kind"]), *figures, about * bool(row["cost"]) + cost]
            )
        return lines

    def as_json(self, month: str | None = None) -> dict[str, Any]:
        facts = {"by": self.by, "simulated": self.simulated, "currency": self.tariff.currency}
        return facts | {
            "rows": _records(self.by_month(month)),
            "total": _records(self.total(month))[0],
        }

    def as_csv(self, month: str | None = None) -> str:
        table = self.by_month(month).rename(columns=EXPORTED_NAMES | {"name": self.by})
        table = table.assign(currency=self.tariff.currency, simulated=str(self.simulated).lower())
        return table.map(csv_cell).to_csv(index=False, lineterminator="\n")

    def _of(self, month: str | None) -> "pd.DataFrame":
        if month and not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise StoreError("Give the month as YYYY-MM, such as 2026-03.")
        return self._table[self._table["month"] == month] if month else self._table

    def _summed(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Adds up the stored sums by month, name and holder, and gives them the tables' units."""
        keys = ["month", "name", "holder"]
        sums = table.groupby(keys, dropna=False, as_index=False)[SUMS].sum()
        if self.by == "user":
            sums = sums.sort_values(["month", "holder", "seconds"], ascending=[True, True, False])
        else:  # GPU 10 follows GPU 9
            sums["length"] = sums["name"].str.len()
            sums = sums.sort_values(["month", "length", "name", "holder"])
        energy_j = sums["energy_j"].where(sums["metered_s"] > 0)
        price = bill(1.0, self.tariff).money
        return sums[keys].assign(
            gpu_hours=sums["seconds"] / 3600,
            idle_hours=sums["idle_s"] / 3600,
            energy_kwh=energy_j / J_PER_KWH,
            estimated_kwh=sums["estimated_j"] / J_PER_KWH,
            cost=energy_j * (math.nan if price is None else price),
        )


def label(name: str, holder: str) -> str:
    """Names a row, as in "ada", "GPU 0, unused" or "Total"."""
    if holder in HOLDER_NAMES and name:
        return f"{name}, {HOLDER_NAMES[holder].lower()}"
    return name or HOLDER_NAMES.get(holder, "Total")


def _records(table: "pd.DataFrame") -> list[dict[Hashable, Any]]:
    """Returns the rows as they are exported, with None for what is not known."""
    known = table.astype(object).where(table.notna(), None)
    return known.rename(columns=EXPORTED_NAMES).to_dict("records")


def _figure(value: float | None) -> str:
    if value is None:
        return DASH
    return f"{value:,.1f}" if value >= 1 else format_value(float(f"{value:.2g}"))
