"""Writes Dash components as one HTML file that opens with no server."""

import json
from html import escape
from pathlib import Path

from dash.development.base_component import Component
from plotly.offline import get_plotlyjs

from wattline.components import ASSETS
from wattline.components.chart.palette import in_light
from wattline.components.widgets import Node

SCRIPT = Path(__file__).with_name("offline.js")
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
FIGURE = '<script class="figure" type="application/json">'
PAGE = """<!DOCTYPE html>
<html lang="en" data-theme="light">
<head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title} · Wattline</title><style>{style}</style></head>
<body><main class="page report"><div>{body}</div></main>
<script>{plotly}</script><script>{script}</script></body>
</html>"""


def offline_page(title: str, parts: list[Node]) -> str:
    """Returns the page. Any `script_component` with a `figure` is drawn by plotly."""
    body = _markup(parts)
    page = PAGE.format(
        policy=POLICY,
        title=escape(title),
        style=(ASSETS / "style.css").read_text(encoding="utf-8"),
        body=body,
        plotly=get_plotlyjs() if FIGURE in body else "",
        script=SCRIPT.read_text(encoding="utf-8"),
    )
    return page.encode(errors="replace").decode()  # a file's name may be no valid text


def _markup(node: Node) -> str:
    """Renders components as HTML. Controls and links need the server, so they are left out."""
    if isinstance(node, list | tuple):
        return "".join(map(_markup, node))
    if isinstance(node, dict) and "figure" in (props := node["props"]):
        figure = json.dumps(in_light(props["figure"])).replace("<", "\\u003c")
        box = 'id="chart"' if node["type"] == "Chart" else 'class="small-plot"'
        return f"<div {box}></div>{FIGURE}{figure}</script>"
    if isinstance(node, dict) and props.get("tag") == "select":
        return f"<b>{escape(dict(props['options'])[props['attributes']['defaultValue']])}</b>"
    if not isinstance(node, Component):
        return "" if isinstance(node, dict | None) else escape(str(node))
    described = node.to_plotly_json()
    tag, props = described["type"].lower(), dict(described["props"])
    children = _markup(props.pop("children", None))
    if "data-view" not in props:
        props.pop("href", None)
    if style := props.pop("style", None):
        props["style"] = ";".join(f"{key.replace('G', '-g')}:{it}" for key, it in style.items())
    attributes = "".join(
        f' {key.removesuffix("Name")}="{escape(str(value))}"'
        for key, value in props.items()
        if value is not None and value is not False
    )
    return "" if tag in ("button", "form") else f"<{tag}{attributes}>{children}</{tag}>"
