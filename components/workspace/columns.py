"""The table's columns: which there are, which are shown, and the order of the rows."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, natural_order, role_of
from wattline.components.workspace.state import Workspace
from wattline.reports.sweep import RunGroup, SweepRun
from wattline.reports.sweep_table import MAX_SETTING_COLUMNS, figure_columns

SETTING = "c."  # goes before a configuration key, in the address
FIGURE_IDS = {
    "best": "best",
    "test": "test",
    "energy": "energy_j",
    "duration": "duration_s",
    "throughput": "throughput",
    "unit_energy": "unit_energy_j",
}
MAX_UNRELATED_SETTINGS = 2  # more would push the figures of a mixed list off the page
PLAIN = ("added", "duration", "energy", "best", "power")


class TableColumns:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._sweep = workspace, workspace.sweep
        self.cells = figure_columns(self._sweep)

    @cached_property
    def setting_keys(self) -> list[str]:
        """The settings that differ, then seeds and paths, then the GPU's model and power limit."""
        sweep = self._sweep
        hardware = [k for k in (GPU_MODEL, POWER_LIMIT) if any(k in r.settings for r in sweep.runs)]
        return list(dict.fromkeys([*sweep.keys, *sweep.bookkeeping, *hardware]))

    @cached_property
    def titles(self) -> dict[str, str]:
        """Every column that can be chosen, by its id."""
        return (
            {"status": "Status"}
            | {name: self.cells[figure].title for name, figure in FIGURE_IDS.items()}
            | {"added": "Added", "power": "Power over time"}
            | {SETTING + key: key for key in self.setting_keys}
        )

    @cached_property
    def shown(self) -> list[str]:
        query = self._workspace.query
        if self._workspace.plain:
            return list(PLAIN)
        chosen = query.texts("col") if query.has("col") else self._default()
        ids = [name for name in self.titles if name in chosen]
        return sorted(ids, key=lambda name: (name != "status", not name.startswith(SETTING)))

    def _default(self) -> list[str]:
        sweep, runs = self._sweep, self._workspace.readable
        keys = sweep.keys
        if not sweep.grouped:
            keys = keys + [key for key in sweep.bookkeeping if role_of(key) == "seed"][:1]
        # Among unrelated runs nearly every key differs, and few runs have it.
        holders = Counter(key for run in runs for key in keys[:50] if key in run.settings)
        keys = list(sweep.group_by or [key for key in keys if 2 * holders[key] > len(runs)])
        known = {"best", "energy_j", "duration_s", *sweep.known}
        names = [name for name, figure in FIGURE_IDS.items() if figure in known]
        related = self._workspace.analysed or sweep.grouped
        most = MAX_SETTING_COLUMNS if related else MAX_UNRELATED_SETTINGS
        names += [SETTING + key for key in keys[:most]]
        if any(run.summary and run.summary.status.is_stated for run in runs):
            names.append("status")
        if not self._workspace.analysed:
            names.append("added")
        return names if sweep.grouped else [*names, "power"]

    @cached_property
    def order(self) -> str:
        """The id of the column that the rows are sorted by, after `-` if they descend."""
        workspace, ranking = self._workspace, self._sweep.ranking
        asked = workspace.query.text("sort")
        if asked.removeprefix("-") in {"name", *self.titles} - {"power"}:
            return asked
        if ranking and (workspace.analysed or self._sweep.grouped):
            return "-best" if ranking.direction > 0 else "best"
        return "-added"

    def ordered(self, groups: Sequence[RunGroup]) -> list[RunGroup]:
        """Sorts rows. Those with no value come last, whichever way the rest go."""
        name = self.order.removeprefix("-")
        keyed = [(self._sort_key(group, name), group) for group in groups]
        known = [pair for pair in keyed if pair[0] is not None]
        known.sort(key=lambda pair: pair[0], reverse=self.order.startswith("-"))
        return [group for _, group in known] + [group for key, group in keyed if key is None]

    def _sort_key(self, group: RunGroup, name: str) -> Any:
        first = group.runs[0]
        if name in FIGURE_IDS:
            return group.shown(FIGURE_IDS[name]).mean
        if name == "added":
            return max(map(self.added_at, group.runs)) or None
        if name == "status":
            return min(run.state for run in group.runs)
        if name == "name":
            return natural_order(group.label if len(group.runs) > 1 else first.name)
        values = (run.settings.get(name.removeprefix(SETTING)) for run in group.runs)
        return min((natural_order(value) for value in values if value is not None), default=None)

    def added_at(self, run: SweepRun) -> float:
        stored = self._workspace.listed[run.id].run
        return stored.created_at if stored else 0.0
