"""The Export menu: pictures, reports and tables."""

from dash import html

from wattline.components.chart.axes import usable_axes
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, attrs, button, menu
from wattline.server.site import current_site


def picture_buttons(what: str = "Chart") -> list[Node]:
    return [
        button(f"{what} as {kind.upper()}", data_command="picture", data_format=kind)
        for kind in ("png", "svg")
    ]


def export_menu(shown: RunInView) -> Node:
    timeline = shown.timeline

    def download(label: str, path: str, **more: object) -> Node:
        href = current_site().url(f"api/runs/{shown.run_id}/{path}")
        return html.A(label, href=href, className="button", **attrs(**more))

    items = picture_buttons() if usable_axes(timeline) else []
    items += [
        download("Offline HTML report", "report.html", data_with_view=""),
        download("Figures as JSON", "report", download="report.json", data_with_view=""),
    ]
    growing = shown.opened.run.growing
    tables = {
        "samples": ("GPU samples", timeline.gpus),
        "metrics": ("Metrics", timeline.metrics),
        "phases": ("Phases", any(group.phases for group in timeline.groups)),
    }
    rows = [
        html.Div(
            [
                html.Span(label),
                download(
                    "CSV",
                    f"export/{name}.csv",
                    aria_label=f"{label} as CSV",
                    data_with_view="job=1",
                ),
                download(
                    "Parquet",
                    f"export/{name}.parquet",
                    aria_label=f"{label} as Parquet",
                    data_with_view="job=1",
                ),
            ],
            className="formats",
        )
        for name, (label, present) in tables.items()
        if present or growing
    ]
    return menu("Export", [*items, html.Hr(), *rows] if rows else items, "right")
