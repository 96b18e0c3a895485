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
    "cpu": "cpu_energy_j",
    "ram": "ram_energy_j",
    "duration": "duration_s",
    "throughput": "throughput",
    "unit_energy": "unit_energy_j",
    "cost": "cost",
    "co2": "co2_kg",
}
MAX_UNRELATED_SETTINGS = 2  # more would push the figures of a mixed list off the page
PLAIN = ("ran", "duration", "energy", "best", "power")
LABELS = {"project": "Project", "user": "User", "script": "Script"}
DATES = {"ran": "Ran", "added": "Added"}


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
            | ({"best": "Best metric"} if self._workspace.plain else {})
            | LABELS
            | DATES
            | {"power": "Power over time"}
            | {SETTING + key: key for key in self.setting_keys}
        )

    @cached_property
    def shown(self) -> list[str]:
        query = self._workspace.query
        if self._workspace.plain:
            host = [it for it in ("cpu", "ram") if FIGURE_IDS[it] in self._sweep.known]
            host *= not self._workspace.mixed  # there the names need the room
            return [*self._default_labels(), *PLAIN[:3], *host, *PLAIN[3:]]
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
        known = {"energy_j", "duration_s", *sweep.known, *["best"] * bool(sweep.ranking)}
        names = [name for name, figure in FIGURE_IDS.items() if figure in known]
        related = self._workspace.analysed or sweep.grouped
        most = MAX_SETTING_COLUMNS if related else MAX_UNRELATED_SETTINGS
        names += [SETTING + key for key in keys[:most]]
        if any(run.summary and run.summary.status.is_stated for run in runs):
            names.append("status")
        names += self._default_labels() + ["ran"] * bool(self.date(runs, "ran"))
        return names if sweep.grouped else [*names, "power"]

    def _default_labels(self) -> list[str]:
        """The project among those of others, and the user if any run has one."""
        workspace, has_user = self._workspace, self.label_text(self._sweep.runs, "user")
        return ["project"] * (workspace.several_projects and workspace.editable) + ["user"] * bool(
            has_user
        )

    @cached_property
    def order(self) -> str:
        """The id of the column that the rows are sorted by, after `-` if they descend."""
        workspace, ranking = self._workspace, self._sweep.ranking
        asked = workspace.query.text("sort")
        if asked.removeprefix("-") in {"name", *self.titles} - {"power"}:
            return asked
        if workspace.analysed or self._sweep.grouped:
            return "energy" if not ranking else "-best" if ranking.direction > 0 else "best"
        return "-ran"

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
        if name in DATES:
            added_at = self.date(group.runs, "added")
            return added_at and (self.date(group.runs, name) or added_at, added_at)
        if name in LABELS:
            return self.label_text(group.runs, name).casefold() or None
        if name == "status":
            return min(run.state for run in group.runs)
        if name == "name":
            return natural_order(group.label if len(group.runs) > 1 else first.name)
        values = (run.settings.get(name.removeprefix(SETTING)) for run in group.runs)
        return min((natural_order(value) for value in values if value is not None), default=None)

    def label_text(self, runs: Sequence[SweepRun], name: str) -> str:
        """Returns these runs' projects, users or scripts."""
        found = {getattr(self._workspace.listed[run.id].run, name, None) for run in runs}
        return ", ".join(sorted(filter(None, found)))

    def date(self, runs: Sequence[SweepRun], name: str) -> float | None:
        """Returns when the last of these runs "ran", if its logs say, or was "added"."""
        listed = (self._workspace.listed[run.id] for run in runs)
        dates = (it.started_at if name == "ran" else it.created_at for it in listed)
        return max(filter(None, dates), default=None)
