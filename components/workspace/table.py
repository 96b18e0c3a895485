"""The table: a row for each run, or for each group, which opens to its runs."""

from collections.abc import Sequence

from dash import html

from wattline.analysis.units import counted
from wattline.components.chart.view import view_link
from wattline.components.run_changes import edit_button
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    hint,
    link,
    menu,
    native,
    paged,
)
from wattline.components.workspace.columns import TableColumns, status_marks
from wattline.components.workspace.state import Workspace, group_id
from wattline.reports.sweep import RunGroup, SweepRun
from wattline.reports.sweep_table import count_text

PAGE_ROWS = 20
MAX_OPENED_RUNS = 100


class RunsTable:
    def __init__(self, workspace: Workspace, columns: TableColumns) -> None:
        self._workspace, self._columns, self._sweep = workspace, columns, workspace.sweep
        self._opened = workspace.query.texts("open")
        self._can_tick = workspace.editable and workspace.run_ids is None

    def draw(self) -> list[Node]:
        if not self._sweep.runs:
            return [hint("No run matches. Clear the search to see them all.")]
        ordered = self._columns.ordered(self._sweep.groups)
        groups, pager = paged(ordered, self._workspace.query, PAGE_ROWS)
        body = html.Tbody([row for group in groups for row in self._rows(group)])
        style = "runs" + " plain" * self._workspace.plain + " grouped" * self._sweep.grouped
        table = html.Table([self._header(), body], className=style)
        label = attrs(aria_label="Runs")
        scrolling = html.Div(table, className="table", tabIndex=0, role="group", **label)
        return [scrolling, pager]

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
        ids = ",".join(run.id for run in runs)
        return native(
            "input", {"type": "checkbox", "data-ticks": ids, "aria-label": f"Select {what}"}
        )

    def _rows(self, group: RunGroup) -> list[Node]:
        if len(group.runs) == 1:
            return [self._run_row(group.runs[0], self._swatch(group))]
        name = group_id(group)
        is_open = name in self._opened
        others = [each for each in self._opened if each != name]
        toggle = link(
            [self._swatch(group), group.label],
            view_link(open=(others if is_open else [*others, name]) or None),
            className="group-name",
            role="button",
            **attrs(aria_expanded=str(is_open).lower()),
        )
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
            unread = f"{counted(run.summary.unread_files, 'file')} not read"
            heading.append(badge(unread, "caution"))
        compared = "" if self._workspace.run_ids is None else "1"
        items = [
            listed.run and edit_button(listed.run),
            action_button("delete", "Delete", "danger", run=run.id, compared=compared),
        ]
        actions = menu("⋯", items, "plain", f"Actions for {run.name}")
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
