"""The run page: its heading, its menus, and where its panels go."""

from dash import Dash, dcc, html

from wattline.analysis.files.source import Source
from wattline.analysis.units import counted
from wattline.components import reading_page
from wattline.components.banners import banners, forecast_tiles, length_dialog, set_job_button
from wattline.components.chart.axes import usable_axes
from wattline.components.chart.view import FILES_TAB
from wattline.components.prometheus_dialog import prometheus_dialog
from wattline.components.run_changes import edit_button, edit_dialog
from wattline.components.run_in_view import RunInView, panel
from wattline.components.share_dialog import copy_dialog, share_button, share_dialog
from wattline.components.status import status_badge
from wattline.components.tabs.notes import note_dialog
from wattline.components.timeline_panel import picture_buttons, timeline_panel
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    button,
    head,
    link,
    menu,
    notice,
    slot,
)
from wattline.server.access import require_view
from wattline.server.site import current_site
from wattline.store.runs.stored_run import DEFAULT_PROJECT

MAX_CHIP_CHARS = 70
ALIGNED = {
    "clock": "Aligned by clock",
    "steps": "Aligned by step markers",
    "manual": "Aligned by hand",
    "start": "Side by side, not aligned",
    "stretch": "Stretched, not aligned",
}


def layout(run_id: str, query: str, editable: bool) -> Node:
    site = current_site()
    require_view(run_id)
    run = site.library.runs.get(run_id, deleted_too=editable)
    if run.deleted_at:
        undo = action_button("restore", "Undo", "primary", run=run_id, reload="1")
        return notice(f"“{run.name}” was deleted", html.P("Its files are kept for a week."), undo)
    # A short wait spares a small run the reading page. One that is half read already is not small.
    if not (progress := site.library.progress(run_id, 0)).fraction:
        progress = site.library.progress(run_id)
    if not progress.done:
        return reading_page.layout(run.name, run_id, progress.fraction)
    shown = RunInView.open(run_id, query, editable)
    drawable = bool(usable_axes(shown.timeline))
    side = html.Div([slot("energy", "card"), slot("findings", "card")], className="side")
    columns = html.Div([timeline_panel(), side], className="columns")
    return html.Div(
        [
            dcc.Store("run-id", data=run_id),
            dcc.Store("editable", data=editable),
            head(slot("heading", "heading"), _actions(shown)),
            slot("banners", "banners"),
            slot("tiles", "tiles") if drawable else None,
            slot("forecast", "tiles", forecast_tiles(shown)),
            slot("reading-card", tabIndex=-1),
            columns if drawable else None,
            slot("tabs", "tabs"),
            *(_dialogs(shown) if shown.editable else [copy_dialog()]),
        ],
        **attrs(
            data_run=run_id,
            data_drop=run_id if shown.editable else None,
            data_live="" if run.growing else "resting" if run.resting else None,
        ),
    )


def _dialogs(shown: RunInView) -> list[Node]:
    own = [edit_dialog(reload=True), note_dialog(shown), length_dialog(shown)]
    return [*own, share_dialog([shown.run_id]), prometheus_dialog(shown)]


def _actions(shown: RunInView) -> Node:
    if not shown.editable:
        return [_export_menu(shown), button("Copy link", "primary", data_command="copy-address")]
    prometheus = current_site().prometheus
    more = [
        edit_button(shown.opened.run),
        button("Pin a note", data_open="add-note") if usable_axes(shown.timeline) else None,
        set_job_button(shown) if usable_axes(shown.timeline) else None,
        button("Set the job's length", data_open="length") if usable_axes(shown.timeline) else None,
        link("Change how files are read", FILES_TAB, className="button"),
        button("Add a folder", data_command="pick-folder"),
        button("Add from Prometheus", data_open="prometheus") if prometheus else None,
        action_button("delete", "Delete run", "danger", run=shown.run_id, leave="1"),
    ]
    add = button("Add file", data_command="pick-files")
    rest = menu("⋯", more, "right plain", "More actions")
    return [add, _export_menu(shown), share_button(), rest]


def source_contents(source: Source) -> str:
    parsed = source.parsed
    if source.error:
        return "not read"
    if any(readings.is_mean for device in parsed.devices for readings in device.values()):
        return "energy totals"
    if parsed.gpus:
        return counted(sum(max(map(len, gpu.values())) for gpu in parsed.gpus.values()), "sample")
    if parsed.is_host_log:
        return "CPU or RAM power"
    if parsed.info.commands:
        return "start and end"
    if parsed.series:
        return f"{len(parsed.series):,} series"
    if parsed.intervals:
        return counted(sum(map(len, parsed.intervals.values())), "interval")
    if configs := sum(fact.kind == "config" for fact in parsed.facts):
        return counted(configs, "configuration")
    return "no curves"


def heading(shown: RunInView) -> list[Node]:
    timeline, run = shown.timeline, shown.opened.run
    parts: list[Node] = [html.H1(run.name, **attrs(data_title=run.name))]
    if shown.editable and run.project != DEFAULT_PROJECT:
        back = html.A(run.project, href=current_site().project_url(run.project), className="crumb")
        name = run.name.removeprefix(f"{run.project}/")
        parts = [back, html.H1(name, **attrs(data_title=run.name))]
    if timeline.simulated:
        parts.append(badge("Simulated", "caution"))
    if (status := timeline.status()).state == "running":
        parts.append(html.Span(className="badge pulse", role="status"))
    else:
        parts.append(status_badge(status))
    chips = [f"{s.name.rpartition('/')[2]} · {source_contents(s)}" for s in timeline.sources]
    if len(chips) > 1 and len("".join(chips)) > MAX_CHIP_CHARS:
        chips = [counted(len(chips), "file")]
    parts += [link(chip, FILES_TAB, className="chip") for chip in chips]
    parts += [badge(tag, "tag") for tag in run.tags]
    script = run.script if run.script and run.script not in run.name else None
    facts = [ALIGNED.get(timeline.alignment.mode or ""), run.user, script]
    if started := timeline.clock_at(timeline.groups[0].span[0] if timeline.groups else 0):
        info = timeline.alignment.placements[0].source.parsed.info
        date = {"no_date": "", "no_year": "%d %b, "}.get(info.clock, "%d %b %Y, ")
        in_utc = info.clock == "utc" and not info.utc_offset_s
        day = started.strftime(date).removeprefix("0")
        facts.append(f"{day}{started:%H:%M}" + " UTC" * in_utc)
    return [*parts, html.Span(" · ".join(filter(None, facts)), className="muted")]


def _export_menu(shown: RunInView) -> Node:
    timeline = shown.timeline

    def download(label: str, path: str, view: str = "", **more: object) -> Node:
        href = current_site().url(f"api/runs/{shown.run_id}/{path}")
        return html.A(label, href=href, className="button", **attrs(data_with_view=view, **more))

    items = picture_buttons("Chart", f"runs/{shown.run_id}/_picture?")
    items = items if usable_axes(timeline) else []
    items += [
        download("Offline HTML report", "report.html"),
        download("Figures as JSON", "report", download="report.json"),
    ]
    tables = {
        "samples": ("GPU samples", timeline.gpus),
        "host": ("CPU and RAM", timeline.host),
        "metrics": ("Metrics", timeline.metrics),
        "phases": ("Phases", any(group.phases for group in timeline.groups)),
    }
    rows = []
    for name, (label, present) in tables.items():
        links = [
            download(it, f"export/{name}.{it.lower()}", "job=1", aria_label=f"{label} as {it}")
            for it in ("CSV", "Parquet")
        ]
        if present or (shown.opened.run.growing and name != "host"):
            rows.append(html.Div([html.Span(label), *links], className="formats"))
    return menu("Export", [*items, html.Hr(), *rows] if rows else items, "right")


def register(app: Dash) -> None:
    @panel(app, ["heading", "banners", "forecast"], "outline", "digest")
    def fill(shown: RunInView) -> tuple[Node, Node, Node]:
        return heading(shown), banners(shown), forecast_tiles(shown)
