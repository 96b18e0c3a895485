"""The list of runs, and the place to drop logs."""

import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from dash import Dash, Input, Output, State, html

from wattline.analysis.kinds import spelled
from wattline.analysis.units import DASH, counted, format_duration, format_value, format_watt_hours
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import Query, view_link
from wattline.components.run_actions import deleted_runs, rename_dialog, undo_banner
from wattline.components.status import delivery_banners, status_badge
from wattline.components.widgets import (
    Field,
    Node,
    action_button,
    attrs,
    badge,
    button,
    hint,
    link,
    menu,
    paged,
    slot,
    text_input,
)
from wattline.reports.summary import Summary
from wattline.server.access import require_owner
from wattline.server.site import current_site
from wattline.store.catalog import ListedRun
from wattline.store.example import example_files

PAGE_ROWS = 20
REFRESH_S = 3  # runs also arrive from recorders, watched folders and other people
SPARK_WIDTH, SPARK_HEIGHT = 120, 26
SORTS: dict[str, tuple[str, Callable[[ListedRun], float | str | None]]] = {
    "name": ("Name", lambda each: each.name.casefold()),
    "added": ("Added", lambda each: each.run.created_at if each.run else None),
    "duration": ("Duration", lambda each: each.summary.duration_s if each.summary else None),
    "energy": ("GPU energy", lambda each: each.summary.energy_j if each.summary else None),
    "best": ("Best metric", lambda each: each.summary.best_value if each.summary else None),
}


def layout(query: str) -> Node:
    search = text_input(
        "q",
        Query(query).text("q"),
        "search",
        placeholder="Search runs",
        **attrs(aria_label="Search runs"),
    )
    actions = [
        button("Compare", data_command="compare"),
        button("Add folder", data_command="pick-folder"),
        button("Upload logs", "primary", data_command="pick-files"),
    ]
    return html.Div(
        [
            html.Div(
                [
                    html.H1("Runs"),
                    html.Div(search, **attrs(data_controls="")),
                    html.Div(actions, className="actions"),
                ],
                className="head runs-head",
            ),
            slot("deliveries", "banners"),
            slot("run-list"),
            rename_dialog("", ""),
        ],
        **attrs(data_title="Runs", data_drop=""),
    )


def _empty() -> Node:
    buttons = [
        button("Choose files", "primary", data_command="pick-files"),
        button("Choose a folder", data_command="pick-folder"),
        action_button("example", "Open a simulated example"),
    ]
    return html.Div(
        [
            html.H2("Drop a run's logs here"),
            html.P(
                "GPU logs (nvidia-smi, dmon, DCGM, a power CSV) and training logs (console output, "
                "CSV, JSON Lines, TensorBoard). Files dropped together become one run."
            ),
            html.Div(buttons, className="actions"),
            hint(
                "No GPU log yet? Start the job with ",
                html.Code("wattline record -- python train.py"),
            ),
        ],
        className="dropzone",
    )


def _ordered(runs: list[ListedRun], query: Query) -> tuple[list[ListedRun], str]:
    words = query.text("q").casefold().split()
    if words:
        runs = [each for each in runs if all(word in _searched(each) for word in words)]
    order = query.text("sort") if query.text("sort").lstrip("-") in SORTS else "-added"
    key = SORTS[order.lstrip("-")][1]
    known = [(value, each) for each in runs if (value := key(each)) is not None]
    known.sort(key=lambda pair: pair[0], reverse=order.startswith("-"))
    return [each for _, each in known] + [each for each in runs if key(each) is None], order


def _searched(listed: ListedRun) -> str:
    files = [file.path for file in listed.run.present] if listed.run else []
    return " ".join([listed.name, *files]).casefold()


def _header(order: str) -> Node:
    cells = [html.Th(html.Span("Select", className="unseen"))]
    for key, (title, _) in SORTS.items():
        now = {key: "ascending", f"-{key}": "descending"}.get(order)
        rising = now == "descending" if now else key == "name"
        target = view_link(sort=key if rising else f"-{key}", page=None)
        cells.append(html.Th(link(title, target), className=key, **attrs(aria_sort=now)))
    menu_cell = html.Th(html.Span("Actions", className="unseen"))
    return html.Thead(html.Tr([*cells, html.Th("Power", className="spark"), menu_cell]))


def _row(listed: ListedRun, picked: bool) -> Node:
    run, summary = listed.run, listed.summary
    href = current_site().url(f"runs/{listed.id}")
    name: list[Node] = [html.A(listed.name, href=href, className="run-name")]
    if summary:
        name.append(status_badge(summary.status))
    if summary and summary.simulated:
        name.append(badge("Simulated", "caution"))
    if listed.problem:
        name += [badge("Damaged", "alarm"), hint(listed.problem)]
    elif summary is None:
        name.append(badge("Reading…", "pending"))
    elif summary.unread_files:
        name.append(badge(f"{counted(summary.unread_files, 'file')} not read", "caution"))
    box = {"type": "checkbox", "name": "run", "value": listed.id, "defaultChecked": picked}
    box |= {"aria-label": f"Select {listed.name}", "disabled": run is None}
    added = (
        f"{datetime.fromtimestamp(run.created_at, UTC).astimezone():%d %b %Y, %H:%M}"
        if run
        else DASH
    )
    items = [
        run and button("Rename", data_open="rename", data_run=listed.id, data_name=listed.name),
        action_button("delete", "Delete", "danger", run=listed.id),
    ]
    return html.Tr(
        [
            html.Td(Field("input", box), **attrs(data_controls="")),
            html.Td(name, className="name"),
            html.Td(added.removeprefix("0"), className="added"),
            *_figures(summary, href),
            html.Td(menu("⋯", items, "right plain", f"Actions for {listed.name}")),
        ],
        key=listed.id,
    )


def _figures(summary: Summary | None, href: str) -> list[Node]:
    if summary is None:
        return [html.Td(className=name) for name in ("duration", "energy", "best", "spark")]
    best: Node = DASH
    if summary.best_name:
        label = f" {summary.best_split} {spelled(summary.best_name)}"
        best = [format_value(summary.best_value), html.Span(label, className="muted")]
        if summary.best_split_guessed:
            target = f"{href}?tab=metrics"
            best.append(html.A("split guessed", href=target, className="badge caution"))
    no_clock = None if summary.duration_s is not None else "No file has a clock"
    about = "about " if summary.duration_estimated else ""
    no_power = None if summary.energy_j is not None else "No timed power readings"
    return [
        html.Td(about + format_duration(summary.duration_s), className="duration", title=no_clock),
        html.Td(format_watt_hours(summary.energy_j), className="energy", title=no_power),
        html.Td(best, className="best"),
        html.Td(_sparkline(summary.power_w), className="spark"),
    ]


def _sparkline(power_w: list[float | None]) -> Node:
    if not (peak_w := max((value for value in power_w if value is not None), default=None)):
        return None
    path, pen = "", "M"
    for number, value in enumerate(power_w):
        if value is not None:
            x, y = (
                number / (len(power_w) - 1) * SPARK_WIDTH,
                (1 - value / peak_w) * (SPARK_HEIGHT - 3),
            )
            path += f"{pen}{x:.1f},{y + 1.5:.1f}h0"
        pen = "M" if value is None else "L"
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{SPARK_WIDTH}" height="{SPARK_HEIGHT}">'
        f'<path d="{path}" fill="none" stroke="#7585a0" stroke-width="1.5" stroke-linecap="round" '
        'stroke-linejoin="round"/></svg>'
    )
    return html.Img(src=f"data:image/svg+xml,{quote(svg)}", alt="Power over the run")


@action("example")
def _open_example(_form: Form) -> ActionResult:
    site = current_site()
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for name, content in example_files().items():
            files[name] = Path(folder, name)
            files[name].write_bytes(content)
        run = site.library.runs.create("Example", files)
    return ActionResult(go=site.url(f"runs/{run.id}"))


def register(app: Dash) -> None:
    @app.callback(Output("deliveries", "children"), Input("lists", "data"), Input("digest", "data"))
    def fill_deliveries(_lists: object, _digest: object) -> Node:
        require_owner()
        return delivery_banners()

    @app.callback(
        Output("run-list", "children"),
        Input("lists", "data"),
        Input("digest", "data"),
        State("query", "data"),
    )
    def fill(_lists: object, _digest: object, text: str) -> Node:
        require_owner()
        query, everything = Query(text), current_site().catalog.listing()
        undo = undo_banner(query.text("deleted"))
        if not everything:
            return [undo, html.Div(_empty(), **attrs(data_refresh_s=REFRESH_S)), deleted_runs()]
        runs, order = _ordered(everything, query)
        shown, pager = paged(runs, query, PAGE_ROWS)
        rows = [_row(each, each.id in query.texts("run")) for each in shown]
        listing = html.Table([_header(order), html.Tbody(rows)], className="runs")
        nothing = None if rows else hint("No run matches. Clear the search to see them all.")
        waiting = any(each.pending for each in everything)
        refresh = attrs(data_refresh_s=1 if waiting else REFRESH_S)
        return [
            undo,
            html.Div([listing, nothing, pager], className="card", **refresh),
            hint("Drop files or a folder anywhere on this page to add a run."),
            deleted_runs(),
        ]
