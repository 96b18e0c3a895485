"""The few building blocks that every panel uses."""

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from dash import html

from wattline.components.chart.view import Query, view_link

Node = Any  # whatever Dash takes as children
SPARK_WIDTH, SPARK_HEIGHT = 120, 26


def script_component(name: str, /, **props: object) -> Node:
    """Returns a React component that a script in assets/ defines as `wattline.<name>`.

    This dictionary is the form in which Dash sends any component, so it needs no generated class.
    """
    return {"namespace": "wattline", "type": name, "props": props}


def native(tag: str, attributes: Mapping[str, object], options: object = None) -> Node:
    """Returns one of the browser's own form controls, which assets/field.js draws.

    A `dcc` control has an id and triggers a callback. This one has a name, and is either
    submitted with the rest of its `form`, or sets a parameter of the address.
    """
    return script_component("Field", tag=tag, attributes=attrs(**attributes), options=options)


def attrs(**values: object) -> Any:
    """Returns HTML attributes with hyphens in their names, as in `**attrs(aria_label="Close")`.

    The widgets here do this to their own keyword arguments.
    """
    return {key.replace("_", "-"): value for key, value in values.items() if value is not None}


def slot(name: str, class_name: str = "", children: Node = None, **more: Any) -> html.Div:
    """Returns an empty container that a callback or a script fills."""
    return html.Div(children, id=name, className=class_name, disable_n_clicks=True, **attrs(**more))


def text_input(name: str, value: object = None, kind: str = "text", **more: object) -> Node:
    if kind == "number":
        more.setdefault("step", "any")
    return native("input", {"type": kind, "name": name, "defaultValue": value, **more})


def select(name: str, options: Mapping[str, str], value: str = "", **more: object) -> Node:
    return native("select", {"name": name, "defaultValue": value, **more}, list(options.items()))


def checklist(
    name: str, options: Mapping[str, str], checked: Collection[str], locked: Collection[str] = ()
) -> Node:
    """Returns a box for each option, and a filter if they are many. `locked` ones cannot change."""
    boxes = [(value, label, value in checked, value in locked) for value, label in options.items()]
    return script_component("Checklist", name=name, boxes=boxes)


def choice(name: str, value: str, label: Node, checked: bool, kind: str = "checkbox") -> html.Label:
    box = native("input", {"type": kind, "name": name, "value": value, "defaultChecked": checked})
    return html.Label([box, html.Span(label)], className="choice")


def field(label: str, name: str, value: Any = None, style: str = "", **more: Any) -> html.Label:
    """Returns a control under its label: a list if `more` has `options`, or else a box to type in.

    The rest of `more` are the box's `kind` and the control's attributes.
    """
    make = select if "options" in more else text_input
    control = make(name, value=value, **more)
    return html.Label([html.Span(label), control], className=f"field {style}")


def button(label: Node, style: str = "", **data: object) -> html.Button:
    """Returns a button that submits its form or, given `data` attributes, runs a script."""
    kind: Any = "button" if data else "submit"
    return html.Button(label, className=f"button {style}", type=kind, **attrs(**data))


def form(action: str, children: Node, class_name: str = "", **hidden: object) -> html.Form:
    """Returns a form that submits its fields, and `hidden`, to the named `@action`."""
    fields = [native("input", {"type": "hidden", "name": k, "value": v}) for k, v in hidden.items()]
    return html.Form([*fields, *children], className=class_name, **attrs(data_action=action))


def action_button(action: str, label: str, style: str = "", **hidden: object) -> html.Form:
    return form(action, [button(label, style)], "inline", **hidden)


def menu(label: Node, items: Node, class_name: str = "", name: str | None = None) -> html.Details:
    summary = html.Summary(label, className="button", **attrs(aria_label=name))
    sheet = html.Div(items, className="sheet")
    return html.Details([summary, sheet], className=f"menu {class_name}")


def dialog(name: str, title: str, body: Node) -> html.Dialog:
    close = button("×", "quiet close", data_close="", aria_label="Close")
    header = html.Div([html.H2(title, id=f"{name}-title"), close], className="dialog-head")
    named = attrs(aria_labelledby=f"{name}-title")
    complaint = html.P(className="complaint", role="alert")
    return html.Dialog([header, *body, complaint], id=name, disable_n_clicks=True, **named)


def form_dialog(action: str, title: str, fields: list[Node], submit: str, **hidden: object) -> Node:
    """Returns a dialog that is one form. A button with `data_open=action` opens it."""
    body = form(action, [*fields, button(submit, "primary")], "stack", **hidden)
    return dialog(action, title, [body])


def link(label: Node, href: str, **more: Any) -> html.A:
    """Returns a link that changes the view without loading the page again; see `view_link`."""
    return html.A(label, href=href, **attrs(data_view="", **more))


def head(heading: Node, actions: Node = None) -> html.Div:
    """Returns the first row of a page or a card: what it is, and at the right its buttons."""
    parts = [html.Div(heading, className="heading"), html.Div(actions, className="actions")]
    return html.Div(parts, className="head")


def banner(text: Node, *controls: Node, style: str = "") -> html.Div:
    """Returns a warning with the controls that resolve it. Its `style` may be calm or alarm."""
    return html.Div([html.Div(text), *controls], className=f"banner {style}")


def hint(*children: Node) -> html.P:
    return html.P(list(children), className="hint")


def badge(text: str, style: str = "", title: str | None = None) -> html.Span:
    return html.Span(text, className=f"badge {style}", title=title)


def date_text(epoch_s: float) -> str:
    """Returns a moment in the server's time zone, as in "3 Mar 2026, 09:00"."""
    return time.strftime("%d %b %Y, %H:%M", time.localtime(epoch_s)).removeprefix("0")


def swatch(kind: str) -> html.Span:
    return html.Span(className=f"swatch {kind}")


def tile(label: Node, value: Node, detail: Node) -> html.Div:
    parts = {"label": label, "value": value, "detail": detail}
    return html.Div([html.Div(it, className=name) for name, it in parts.items()], className="tile")


def sparkline(
    values: Sequence[float | None], label: str, color: str | None = None, low: float = math.inf
) -> Node:
    """Returns a tiny chart with no axes, which reaches down to `low` at least.

    It is an image and not a plotly plot, so that a list needs no 4.7 MB script and its rows arrive
    complete. A plot for each row also takes the browser nearly three times as long.
    """
    known = {at: it for at, it in enumerate(values) if it is not None and math.isfinite(it)}
    if len(values) < 2 or not known:
        return None
    low, high, path = min(low, *known.values()), max(known.values()), ""
    for at, value in known.items():
        x, y = at / (len(values) - 1) * SPARK_WIDTH, (high - value) / (high - low or 1)
        path += f"{'L' if at - 1 in known else 'M'}{x:.1f},{y * (SPARK_HEIGHT - 3) + 1.5:.1f}h0"
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{SPARK_WIDTH}" height="{SPARK_HEIGHT}">'
        f'<path d="{path}" fill="none" stroke="{color or "#7585a0"}" stroke-width="1.5" '
        'stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )
    return html.Img(src=f"data:image/svg+xml,{quote(svg)}", alt=label)


def table(
    label: str, header: Sequence[Node], rows: Iterable[Sequence[Node]], text_columns: int = 1
) -> html.Div:
    """Returns a table. The first `text_columns` columns are text, and the rest align right.

    A header of None is for a column of buttons. Cells beyond the header are left out.
    """
    titles = [html.Span("Actions", className="unseen") if it is None else it for it in header]
    styles = ["figure" * (number >= text_columns) for number in range(len(header))]

    def cells(kind: Any, row: Sequence[Node]) -> html.Tr:
        return html.Tr([kind(it, className=style) for it, style in zip(row, styles, strict=False)])

    body = html.Tbody([cells(html.Td, row) for row in rows])
    inner = html.Table([html.Thead(cells(html.Th, titles)), body])
    return html.Div(inner, className="table", tabIndex=0, role="group", **attrs(aria_label=label))


def paged(items: Sequence[Any], query: Query, size: int) -> tuple[Sequence[Any], Node]:
    """Returns the page of `items` that the query names, and the Previous and Next links."""
    pages = max(-(-len(items) // size), 1)
    page = min(max(int(query.number("page") or 1), 1), pages)
    first, last = (page - 1) * size, min(page * size, len(items))
    if pages == 1:
        return items, None
    links = [
        link("Previous", view_link(page=page - 1)) if page > 1 else None,
        html.Span(f"{first + 1:,}–{last:,} of {len(items):,}"),
        link("Next", view_link(page=page + 1)) if page < pages else None,
    ]
    return items[first:last], html.Div(links, className="pager")


def notice(title: str, *body: Node) -> html.Div:
    """Returns a page that only says what happened and what to do next."""
    return html.Div([html.H1(title), *body], className="card notice")
