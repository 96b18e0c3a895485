"""The table: its columns, and a row for each run, or for each group, which opens to its runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dash import html

from wattline.analysis.metrics.metric import spelled
from wattline.analysis.scores.settings import natural_order, role_of
from wattline.analysis.units import DASH, counted, format_value
from wattline.components import widgets
from wattline.components.chart.view import view_link
from wattline.components.run_changes import edit_button
from wattline.components.status import forecast_note, status_badge
from wattline.components.widgets import Node, attrs, badge, date_text, hint, link, native
from wattline.components.workspace.state import Workspace, group_id
from wattline.reports.siblings import BY_CHOICE, NAN_LOSS, SHORT
from wattline.reports.sweep import RunGroup, SweepRun
from wattline.reports.sweep_table import MAX_SETTING_COLUMNS, count_text, setting_text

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
WHY_UNKNOWN = {"duration_s": "No file has a clock", "energy_j": "No timed power readings"}
PAGE_ROWS = 20
MAX_OPENED_RUNS = 100


class Column(NamedTuple):
    title: str
    style: str
    cell: Callable[[RunGroup], Node]
    key: Callable[[RunGroup], Any] | None = None  # to sort by; it gives None for no value
    descends: bool = False  # at the first click


class TableColumns:
    """`every` has the columns by their ids in the address, and `shown` the ids of those in view.

    `order` is the id of the column that the rows are sorted by, after `-` if they descend.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._sweep = workspace, workspace.sweep
        self._figures, query = self._sweep.columns(), workspace.query
        self._related = workspace.analysed or self._sweep.grouped  # they look like one study
        self.every = {
            "name": Column("Name", "name", lambda it: it.label, _name_key),
            "status": Column("Status", "status", status_marks, _status_key),
            **{SETTING + key: _setting_column(key) for key in workspace.setting_keys},
            **{name: self._figure_column(name, figure) for name, figure in FIGURE_IDS.items()},
            **{name: self._label_column(name) for name in ("project", "user", "script")},
            "ran": self._date_column("Ran", "started_at"),
            "added": self._date_column("Added", "created_at"),
            "power": Column("Power over time", "spark", _power_cell),
        }
        chosen = {*(query.texts("col") if query.has("col") else self._usual())} - {"name"}
        self.shown = [name for name in self.every if name in chosen]
        self.order = query.text("sort")
        if not (asked := self.every.get(self.order.removeprefix("-"))) or not asked.key:
            usual = "best" if self._sweep.ranking else "energy"
            usual = "-best" if self._sweep.ranking and self.every["best"].descends else usual
            self.order = usual if self._related else "-ran"

    def _usual(self) -> list[str]:
        workspace, sweep, runs = self._workspace, self._sweep, self._sweep.read
        known = {"energy_j", "duration_s", *sweep.known, *["best"] * bool(sweep.ranking)}
        names = [name for name, figure in FIGURE_IDS.items() if figure in known]
        names += ["project"] * (workspace.several_projects and workspace.editable)
        names += ["user"] * bool(self._labels("user", sweep.runs))
        names += ["power"] * (workspace.plain or not sweep.grouped)
        if workspace.plain:
            return [*{"best", *names} - {"test", "throughput", "unit_energy", "cost", "co2"}, "ran"]
        seeds = [key for key in sweep.bookkeeping if role_of(key) == "seed" and not sweep.grouped]
        # Among unrelated runs nearly every key differs, and few runs have it.
        keys = [*sweep.keys[:50], *seeds[:1]]
        keys = [key for key in keys if 2 * sum(key in run.settings for run in runs) > len(runs)]
        most = MAX_SETTING_COLUMNS if self._related else MAX_UNRELATED_SETTINGS
        names += [SETTING + key for key in (sweep.group_by or keys)[:most]]
        names += ["status"] * any(summary.status.is_stated for summary in runs.values())
        return names + ["ran"] * any(summary.started_at for summary in runs.values())

    def ordered(self, groups: Sequence[RunGroup]) -> list[RunGroup]:
        """Sorts rows. Those with no value come last, whichever way the rest go."""
        key = self.every[self.order.removeprefix("-")].key or _name_key
        keys = {group: key(group) for group in groups}
        known = [group for group in groups if keys[group] is not None]
        known.sort(key=keys.__getitem__, reverse=self.order.startswith("-"))
        return known + [group for group in groups if keys[group] is None]

    def _labels(self, name: str, runs: Sequence[SweepRun]) -> str:
        """Returns these runs' projects, users or scripts."""
        found = {getattr(self._workspace.listed[run.id].run, name, None) for run in runs}
        return ", ".join(sorted(filter(None, found)))

    def _label_column(self, name: str) -> Column:
        def cell(group: RunGroup) -> Node:
            return html.Span(text := self._labels(name, group.runs), title=text)

        return Column(name.title(), name, cell, lambda it: cell(it).title.casefold() or None)

    def _date_column(self, title: str, field: str) -> Column:
        def latest(group: RunGroup, field: str) -> float:
            return max(getattr(self._workspace.listed[it.id], field) or 0 for it in group.runs)

        def cell(group: RunGroup) -> Node:
            at = latest(group, field)
            return date_text(at) if at else html.Span(DASH, title="No log gives the date")

        def key(group: RunGroup) -> Any:
            added_at = latest(group, "created_at")
            return (latest(group, field) or added_at, added_at) if added_at else None

        return Column(title, "added", cell, key, descends=True)

    def _figure_column(self, name: str, figure: str) -> Column:
        title, ranking = self._figures[figure].title, self._sweep.ranking
        cell, style = partial(self._figure_cell, figure), f"{name} figure"
        descends = not (name == "best" and ranking and ranking.direction < 0)
        column = Column(title, style, cell, lambda it: it.shown(figure).mean, descends)
        if name == "best" and self._workspace.plain:  # each cell names its metric
            key = None if self._workspace.mixed else column.key
            return column._replace(title="Best metric", key=key)
        return column

    def _figure_cell(self, figure: str, group: RunGroup) -> Node:
        if not (group.runs[0].summary or group.runs[1:]):
            return None
        mean, sign, sd = group.text(figure, self._figures[figure]).partition(" ± ")
        parts: list[Node] = [mean, html.Span(sign + sd, className="muted sd")] if sd else [mean]
        if figure == "best":
            return self._score_cell(group, parts)
        return html.Span(DASH, title=WHY_UNKNOWN.get(figure)) if mean == DASH else parts

    def _score_cell(self, group: RunGroup, parts: list[Node]) -> list[Node]:
        workspace, first, guessed = self._workspace, group.runs[0], group.has("split_guessed")
        own = first.summary.score if first.summary and not group.runs[1:] else None
        if own and (parts == [DASH] or workspace.mixed):
            # It lacks the ranked metric, so its own is shown apart from the ranking.
            label, guessed = f"{own.split} {spelled(own.name)}", own.guessed
            text: Node = [format_value(own.best), " ", html.Span(label, className="own")]
            parts = [html.Span(text, className="muted", title=f"Its {label}, which is not ranked")]
        elif parts == [DASH]:
            return parts
        elif workspace.plain and self._sweep.ranking:
            parts.append(html.Span(f" {self._sweep.ranking.label}", className="muted"))
        if group.has("best_from_percent"):
            parts.append(html.Small(" (from %)"))
        unchecked = next((run for run in group.runs if "unchecked" in run.marks), None)
        # Where it is so of all, the verdict and the note under the table say it once.
        if (unchecked or guessed) and not (workspace.judged and workspace.all_are("unchecked")):
            href = workspace.run_url((unchecked or first).id) if workspace.editable else None
            text = "unchecked" if unchecked else "split guessed"
            parts.append(html.A(text, href=href, className="badge caution"))
        return parts


def _name_key(group: RunGroup) -> Any:
    return natural_order(group.label if group.runs[1:] else group.runs[0].name)


def _status_key(group: RunGroup) -> str:
    return min(run.state for run in group.runs)


def _setting_column(key: str) -> Column:
    def cell(group: RunGroup) -> Node:
        text = setting_text(group, key)[:400]
        # With the maker's name, the cell would end before the model's number.
        return html.Span(text.removeprefix("NVIDIA "), title=text) if len(text) > 16 else text

    def least(group: RunGroup) -> Any:
        values = (run.settings[key] for run in group.runs if key in run.settings)
        return min(map(natural_order, values), default=None)

    return Column(key, "setting", cell, least)


def _power_cell(group: RunGroup) -> Node:
    summary = None if group.runs[1:] else group.runs[0].summary
    return summary and widgets.sparkline(summary.power_w, "Power over the run", low=0)


def status_marks(group: RunGroup, quiet: bool = False) -> list[Node]:
    """Returns a run's status, or counts a group's. With `quiet`, a group that is fine has none."""
    run, *others = runs = group.runs
    if others:
        reasons = Counter(run.left_out for run in runs if run.left_out)
        styles = {why: "alarm" if why == "failed" else "caution" for why in reasons}
        marks = [badge(f"{count} {why}", styles[why]) for why, count in reasons.items()]
        finished = not quiet and all(run.state == "finished" for run in runs)
        return marks or [badge("Finished") if finished else None]
    if run.summary is None:
        return []
    growing = html.Small("not final") if run.state in ("running", "silent") else None
    growing = forecast_note(run.summary.forecast) if run.summary.forecast else growing
    # The status itself says that a run failed or is not over.
    why = run.left_out if run.left_out in (NAN_LOSS, SHORT, BY_CHOICE) else None
    why = why or ("resumed" if run.resumed_from else "stopped early" * ("short" in run.marks))
    mark = badge(why[0].upper() + why[1:], "caution") if why else None
    return [status_badge(run.summary.status), growing, mark]


class RunsTable:
    def __init__(self, workspace: Workspace, columns: TableColumns) -> None:
        self._workspace, self._columns, self._sweep = workspace, columns, workspace.sweep
        self._can_tick = workspace.editable and workspace.run_ids is None

    def draw(self) -> list[Node]:
        if not self._sweep.runs:
            return [hint("No run matches. Clear the search to see them all.")]
        ordered = self._columns.ordered(self._sweep.groups)
        groups, pager = widgets.paged(ordered, self._workspace.query, PAGE_ROWS)
        body = html.Tbody([row for group in groups for row in self._rows(group)])
        style = "runs" + " plain" * self._workspace.plain + " grouped" * self._sweep.grouped
        table = html.Table([self._header(), body], className=style)
        label = attrs(aria_label="Runs")
        return [html.Div(table, className="table", tabIndex=0, role="group", **label), pager]

    def _header(self) -> Node:
        columns, folder, cells = self._columns, self._workspace.common_folder, []
        for name in ("name", *columns.shown):
            column = columns.every[name]
            now = {name: "ascending", f"-{name}": "descending"}.get(columns.order)
            descends = now == "ascending" if now else column.descends
            target = view_link(sort="-" * descends + name, page=None)
            label: Node = link(column.title, target) if column.key else column.title
            if name == "name" and folder not in ("", f"{self._workspace.project}/"):
                label = [label, html.Small(f"in {folder}")]
            cells.append(html.Th(label, className=column.style, **attrs(aria_sort=now)))
        tick = [self._box(self._sweep.runs, "all"), html.Span("Select", className="unseen")]
        actions = html.Span("Actions", className="unseen")
        return html.Thead(html.Tr(self._framed(html.Th, tick, cells, actions)))

    def _framed(self, cell: Node, tick: Node, cells: list[Node], actions: Node) -> list[Node]:
        first = cell(tick, className="tick") if self._can_tick else None
        last = cell(actions, className="tick") if self._workspace.editable else None
        return [first, *cells, last]

    def _row(self, group: RunGroup, heading: Node, actions: Node, key: str, style: str) -> Node:
        cells = [html.Td(heading, className="name")]
        for column in map(self._columns.every.__getitem__, self._columns.shown):
            label = attrs(data_label=column.title)  # a phone shows it in the cell
            cells.append(html.Td(column.cell(group), className=column.style, **label))
        framed = self._framed(html.Td, self._box(group.runs, group.label), cells, actions)
        return html.Tr(framed, key=key, className=style)

    def _box(self, runs: Sequence[SweepRun], what: str) -> Node:
        """Returns a box that ticks these runs. assets/ticks.js keeps it as the address says."""
        ids, label = ",".join(run.id for run in runs), f"Select {what}"
        return native("input", {"type": "checkbox", "data-ticks": ids, "aria-label": label})

    def _rows(self, group: RunGroup) -> list[Node]:
        if len(group.runs) == 1:
            return [self._run_row(group.runs[0], self._swatch(group))]
        name, opened = group_id(group), self._workspace.query.texts("open")
        is_open, others = name in opened, [each for each in opened if each != name]
        target = view_link(open=(others if is_open else [*others, name]) or None)
        label, state = [self._swatch(group), group.label], str(is_open).lower()
        toggle = link(label, target, className="group-name", role="button", aria_expanded=state)
        heading = [toggle, html.Small(f"{count_text(group)} runs"), *self._badges(group)]
        rows = [self._row(group, heading, None, name, "group")]
        if is_open:
            members = self._columns.ordered([run.alone for run in group.runs])
            rows += [self._run_row(it.runs[0], None, "member") for it in members[:MAX_OPENED_RUNS]]
            if (rest := len(members) - MAX_OPENED_RUNS) > 0:
                more = hint(f"Turn grouping off to see the other {counted(rest, 'run')}.")
                rows.append(html.Tr(html.Td(more, colSpan=len(self._columns.shown) + 3)))
        return rows

    def _swatch(self, group: RunGroup) -> Node:
        if not self._workspace.analysed:
            return None
        return html.Span(className="swatch", style={"background": self._workspace.color(group)})

    def _run_row(self, run: SweepRun, swatch: Node, style: str = "") -> Node:
        listed = self._workspace.listed[run.id]
        text = self._workspace.short(run.name).removeprefix(f"{listed.project}/")
        name = html.A(text, href=self._workspace.run_url(run.id), className="run-name")
        heading = [swatch, name, *self._badges(run.alone)]
        if run.problem:
            heading += [badge("Cannot be read" if run.summary else "Damaged", "alarm")]
            heading += [hint(run.problem)]
        elif run.summary is None:
            heading.append(badge("Reading…", "pending"))
        elif run.summary.unread_files:
            heading += [badge(f"{counted(run.summary.unread_files, 'file')} not read", "caution")]
        compared = "" if self._workspace.run_ids is None else "1"
        delete = widgets.action_button("delete", "Delete", "danger", run=run.id, compared=compared)
        items = [listed.run and edit_button(listed.run), delete]
        actions = widgets.menu("⋯", items, "plain", f"Actions for {run.name}")
        style += " left-out" * bool(run.left_out)
        return self._row(run.alone, heading, actions, run.id, style)

    def _badges(self, group: RunGroup) -> list[Node]:
        """Returns the marks beside a name. The status is among them if it has no column."""
        marks = [] if "status" in self._columns.shown else status_marks(group, quiet=True)
        labelled_above = self._workspace.all_are("simulated") and not self._workspace.plain
        if group.has("simulated") and not labelled_above:
            marks.append(badge("Simulated", "caution"))
        stored = (self._workspace.listed[run.id].run for run in group.runs)
        first, *others = (it.tags if it else [] for it in stored)
        return marks + [badge(tag, "tag") for tag in first if all(tag in tags for tags in others)]
