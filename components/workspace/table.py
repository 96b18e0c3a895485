"""The table: a row for each run, or for each group, which opens to its runs."""

from collections import Counter
from collections.abc import Sequence

from dash import html

from wattline.analysis.metrics.names import spelled
from wattline.analysis.units import DASH, counted, format_value
from wattline.components.chart.view import view_link
from wattline.components.run_changes import edit_button
from wattline.components.status import forecast_note, status_badge
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    date_text,
    hint,
    link,
    menu,
    native,
    paged,
    sparkline,
)
from wattline.components.workspace.columns import DATES, FIGURE_IDS, LABELS, SETTING, TableColumns
from wattline.components.workspace.state import Workspace, group_id
from wattline.reports.siblings import EXCLUDED, NAN_LOSS, SHORT
from wattline.reports.sweep import RunGroup, SweepRun
from wattline.reports.sweep_table import count_text, figure_text, setting_text

PAGE_ROWS = 20
MAX_OPENED_RUNS = 100
WHY_UNKNOWN = {"duration": "No file has a clock", "energy": "No timed power readings"}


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
            title = columns.titles.get(name, "Name")
            now = {name: "ascending", f"-{name}": "descending"}.get(columns.order)
            rising = now == "descending" if now else name not in (*FIGURE_IDS, *DATES)
            if name == "best" and not now and self._sweep.ranking:
                rising = self._sweep.ranking.direction < 0
            target = view_link(sort=name if rising else f"-{name}", page=None)
            label: Node = "Power" if name == "power" else link(title, target)
            if name == "best" and self._workspace.mixed:  # each run shows its own metric
                label = title
            if name == "name" and folder not in ("", f"{self._workspace.project}/"):
                label = [label, html.Small(f"in {folder}")]
            cells.append(html.Th(label, className=_style(name), **attrs(aria_sort=now)))
        tick = [self._box(self._sweep.runs, "all"), html.Span("Select", className="unseen")]
        actions = html.Span("Actions", className="unseen")
        return html.Thead(self._row(html.Th, tick, cells, actions))

    def _row(
        self, cell: type[html.Th | html.Td], tick: Node, cells: list[Node], end: Node, **more: str
    ) -> Node:
        first = cell(tick, className="tick") if self._can_tick else None
        last = cell(end, className="tick") if self._workspace.editable else None
        return html.Tr([first, *cells, last], **attrs(**more))

    def _box(self, runs: Sequence[SweepRun], what: str) -> Node:
        """Returns a box that ticks these runs. assets/ticks.js keeps it as the address says."""
        ids = ",".join(run.id for run in runs)
        return native(
            "input", {"type": "checkbox", "data-ticks": ids, "aria-label": f"Select {what}"}
        )

    def _rows(self, group: RunGroup) -> list[Node]:
        if len(group.runs) == 1:
            return [self._run_row(group.runs[0], self._swatch(group))]
        name, rows = group_id(group), []
        is_open = name in self._opened
        others = [each for each in self._opened if each != name]
        toggle = link(
            [self._swatch(group), group.label],
            view_link(open=(others if is_open else [*others, name]) or None),
            className="group-name",
            role="button",
            **attrs(aria_expanded=str(is_open).lower()),
        )
        heading = [toggle, html.Small(f"{count_text(group)} runs"), *self._badges(group.runs)]
        cells = [html.Td(heading, className="name")]
        cells += [self._cell(group, column) for column in self._columns.shown]
        rows.append(
            self._row(
                html.Td,
                self._box(group.runs, group.label),
                cells,
                None,
                key=name,
                className="group",
            )
        )
        if is_open:
            members = self._columns.ordered([run.alone for run in group.runs])
            rows += [self._run_row(it.runs[0], None, "member") for it in members[:MAX_OPENED_RUNS]]
            if (rest := len(members) - MAX_OPENED_RUNS) > 0:
                more = hint(f"Turn grouping off to see the other {counted(rest, 'run')}.")
                rows.append(html.Tr(html.Td(more, colSpan=len(cells) + 2)))
        return rows

    def _swatch(self, group: RunGroup) -> Node:
        if not self._workspace.analysed:
            return None
        return html.Span(className="swatch", style={"background": self._workspace.color(group)})

    def _run_row(self, run: SweepRun, swatch: Node, style: str = "") -> Node:
        listed = self._workspace.listed[run.id]
        name = html.A(
            self._workspace.short(run.name).removeprefix(f"{listed.project}/"),
            href=self._workspace.run_url(run.id),
            className="run-name",
        )
        heading = [swatch, name, *self._badges([run])]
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
        cells = [html.Td(heading, className="name")]
        cells += [self._cell(run.alone, column) for column in self._columns.shown]
        actions = menu("⋯", items, "plain", f"Actions for {run.name}")
        style += " left-out" * bool(run.left_out)
        return self._row(
            html.Td, self._box([run], run.name), cells, actions, key=run.id, className=style
        )

    def _badges(self, runs: list[SweepRun]) -> list[Node]:
        """Returns the marks beside a name. The status is among them if it has no column."""
        simulated = any(run.summary and run.summary.simulated for run in runs)
        labelled_above = self._workspace.simulated and not self._workspace.plain
        marks = [badge("Simulated", "caution")] if simulated and not labelled_above else []
        stored = (self._workspace.listed[run.id].run for run in runs)
        first, *others = (it.tags if it else [] for it in stored)
        marks += [badge(tag, "tag") for tag in first if all(tag in tags for tags in others)]
        return marks if "status" in self._columns.shown else [*_status(runs, quiet=True), *marks]

    def _cell(self, group: RunGroup, name: str) -> Node:
        summary, title = group.runs[0].summary, None
        content: Node = None
        label = attrs(data_label=self._columns.titles[name])  # a phone shows it in the cell
        if name in FIGURE_IDS:
            content = self._figure(group, name) if summary or len(group.runs) > 1 else None
            title = WHY_UNKNOWN.get(name) if content == [DASH] else None
        elif name == "status":
            content = _status(group.runs, quiet=False)
        elif name in DATES:
            at = self._columns.date(group.runs, name)
            content, title = (date_text(at), None) if at else (DASH, "No log gives the date")
        elif name in LABELS:
            content = title = self._columns.label_text(group.runs, name)
        elif name == "power":
            content = sparkline(
                summary.power_w if summary and len(group.runs) == 1 else [],
                "Power over the run",
                low=0,
            )
        else:
            content = setting_text(group, name.removeprefix(SETTING))[:400]
            title = content if len(content) > 20 else None
            content = content.removeprefix("NVIDIA ")  # or the cell ends before the model's number
        return html.Td(content, className=_style(name), title=title, **label)

    def _figure(self, group: RunGroup, name: str) -> list[Node]:
        first, figure = group.runs[0], FIGURE_IDS[name]
        mean, sign, sd = figure_text(group, figure, self._columns.cells[figure]).partition(" ± ")
        parts: list[Node] = [mean, html.Span(sign + sd, className="muted sd")] if sd else [mean]
        if name != "best":
            return parts
        summary, ranking = first.summary, self._sweep.ranking
        guessed = any(run.split_guessed for run in group.runs)
        unranked = mean == DASH or self._workspace.mixed
        if unranked and len(group.runs) == 1 and summary and summary.best_name:
            # It lacks the ranked metric, so its own is shown apart from the ranking.
            label = f"{summary.best_split} {spelled(summary.best_name)}"
            own: Node = [format_value(summary.best_value), " ", html.Span(label, className="own")]
            parts = [html.Span(own, className="muted", title=f"Its {label}, which is not ranked")]
            guessed = summary.best_split_guessed
        elif self._workspace.plain and ranking and mean != DASH:
            parts.append(html.Span(f" {ranking.label}", className="muted"))
        if any(run.from_percent for run in group.runs):
            parts.append(html.Small(" (from %)"))
        unchecked = next((run for run in group.runs if run.unchecked), None)
        # Where it is so of all, the verdict and the note under the table say it once.
        said = self._workspace.judged and self._sweep.marked["unchecked"] == len(self._sweep.read)
        if (unchecked or guessed) and parts != [DASH] and not said:
            page = self._workspace.run_url((unchecked or first).id)
            href = page if self._workspace.editable else None
            text = "unchecked" if unchecked else "split guessed"
            parts.append(html.A(text, href=href, className="badge caution"))
        return parts


def _style(name: str) -> str:
    if name.startswith(SETTING):
        return "setting"
    return (
        f"{name} figure"
        if name in FIGURE_IDS
        else {"power": "spark", "ran": "added"}.get(name, name)
    )


def _status(runs: list[SweepRun], quiet: bool) -> list[Node]:
    """Returns a run's status, or counts a group's. With `quiet`, a group that is fine has none."""
    if len(runs) > 1:
        reasons = Counter(run.left_out for run in runs if run.left_out)
        marks = [
            badge(f"{n} {why}", "alarm" if why == "failed" else "caution")
            for why, n in reasons.items()
        ]
        finished = not quiet and all(run.state == "finished" for run in runs)
        return marks or [badge("Finished") if finished else None]
    run = runs[0]
    if run.summary is None:
        return []
    growing = html.Small("not final") if run.state in ("running", "silent") else None
    growing = forecast_note(run.summary.forecast) if run.summary.forecast else growing
    # The status itself says that a run failed or is not over.
    why = run.left_out if run.left_out in (NAN_LOSS, SHORT, EXCLUDED) else None
    why = why or ("resumed" if run.resumed_from else "stopped early" if run.short else None)
    mark = badge(why[0].upper() + why[1:], "caution") if why else None
    return [status_badge(run.summary.status), growing, mark]
