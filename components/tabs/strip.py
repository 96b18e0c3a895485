"""The row of tabs, and the content of the tab that the address names."""

from dash import Dash, html

from wattline.components.chart.axes import usable_axes
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import Panel, RunInView, panel
from wattline.components.tabs.config import config_tab
from wattline.components.tabs.cost import cost_tab
from wattline.components.tabs.files import files_tab
from wattline.components.tabs.log import log_tab
from wattline.components.tabs.metrics import metrics_tab
from wattline.components.tabs.notes import notes_tab
from wattline.components.tabs.phases import phases_tab
from wattline.components.widgets import Node, attrs, link
from wattline.server.access import LIVE_ID


def offered_tabs(shown: RunInView) -> dict[str, tuple[str, Panel]]:
    """Returns the title and the panel of each tab that has something to show."""
    timeline, drawable = shown.timeline, bool(usable_axes(shown.timeline))
    facts = any(source.parsed.facts for source in timeline.sources)
    every = {
        "metrics": ("Metrics", metrics_tab, drawable),
        "phases": ("Phases", phases_tab, any(group.phases for group in timeline.groups)),
        "cost": ("Cost", cost_tab, drawable),
        "notes": ("Notes and events", notes_tab, drawable),
        "config": ("Config and data", config_tab, facts),
        "log": ("Log", log_tab, timeline.sources and shown.has_text and shown.run_id != LIVE_ID),
        "files": ("Files", files_tab, True),
    }
    return {name: (title, tab) for name, (title, tab, wanted) in every.items() if wanted}


def tabs(shown: RunInView) -> list[Node]:
    offered = offered_tabs(shown)
    default = next(name for name in offered if name != "log")
    current = shown.query.text("tab") if shown.query.text("tab") in offered else default
    state = {current: "true"}
    links = [
        link(title, view_link(tab=name, page=None), aria_current=state.get(name))
        for name, (title, _) in offered.items()
    ]
    strip = html.Nav(links, className="strip", **attrs(aria_label="Details"))
    return [strip, html.Div(offered[current][1](shown), className="card pane")]


def register(app: Dash) -> None:
    panel(app, ["tabs"], "lists", "outline", "digest")(tabs)
