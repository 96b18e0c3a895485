"""The row of tabs, and the content of the tab that the address names."""

from collections.abc import Callable

from dash import Dash, html

from wattline.components.chart.axes import usable_axes
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView, panel
from wattline.components.tabs.config import config_tab
from wattline.components.tabs.cost import cost_tab
from wattline.components.tabs.files import files_tab
from wattline.components.tabs.log import log_tab
from wattline.components.tabs.metrics import metrics_tab
from wattline.components.tabs.notes import notes_tab
from wattline.components.tabs.phases import phases_tab
from wattline.components.widgets import Node, attrs, link
from wattline.server.access import LIVE_ID, may_read_files


def tabs(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    drawable = bool(usable_axes(timeline))
    facts = any(source.parsed.facts for source in timeline.sources)
    has_text = shown.run_id != LIVE_ID and may_read_files(shown.run_id)
    every: dict[str, tuple[str, Callable[[RunInView], list[Node]], bool]] = {
        "metrics": ("Metrics", metrics_tab, drawable),
        "phases": ("Phases", phases_tab, any(group.phases for group in timeline.groups)),
        "cost": ("Cost", cost_tab, drawable),
        "notes": ("Notes and events", notes_tab, drawable),
        "config": ("Config and data", config_tab, facts),
        "log": ("Log", log_tab, bool(timeline.sources) and has_text),
        "files": ("Files", files_tab, True),
    }
    offered = [name for name, (_, _, wanted) in every.items() if wanted]
    default = "files" if offered[0] == "log" else offered[0]
    current = shown.query.text("tab") if shown.query.text("tab") in offered else default
    links = [
        link(
            every[name][0],
            view_link(tab=name, page=None),
            **attrs(aria_current="true" if name == current else None),
        )
        for name in offered
    ]
    strip = html.Nav(links, className="strip", **attrs(aria_label="Details"))
    return [strip, html.Div(every[current][1](shown), className="card pane")]


def register(app: Dash) -> None:
    panel(app, ["tabs"], "lists", "outline", "digest")(tabs)
