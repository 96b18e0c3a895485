"""The Live page shows this host's GPUs now, above a timeline of the last hour."""

import time

from dash import Dash, Input, Output, dcc, html

from wattline.analysis.units import DASH, format_duration, format_memory, format_power
from wattline.components.actions import ActionResult, Form, action
from wattline.components.timeline_panel import timeline_panel
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    button,
    dialog,
    form,
    hint,
    labelled,
    notice,
    slot,
    text_input,
)
from wattline.live.host import GpuStatus, HostStatus, LiveHost
from wattline.server.access import LIVE_ID, require_owner
from wattline.server.site import current_site
from wattline.store.errors import StoreError

MAX_PROCESSES = 3


def layout() -> Node:
    host = current_site().host
    if host is None:
        return notice(
            "This server samples no GPUs",
            html.P(["Start it on the GPU host with ", html.Code("wattline --live"), "."]),
            html.P(["To see this page without a GPU, use ", html.Code("wattline --simulate"), "."]),
        )
    status = host.status()
    if not status.gpus:
        text = status.problem or "No reading has come yet. Reload the page in a moment."
        other = hint("Uploads, watched folders and reports work all the same.")
        return notice("No GPU can be read", html.P(text), other)
    heading = [
        html.H1(status.hostname),
        badge("Simulated", "caution") if status.simulated else None,
    ]
    heading.append(html.Span(className="badge pulse", role="status"))
    actions = [button("Keep the last minutes", data_open="keep"), slot("recording", "actions")]
    minutes = labelled("Minutes", text_input("minutes", 10, "number", min=0, required=True))
    keep = form("keep", [minutes, button("Keep as a run", "primary")], "fields")
    return html.Div(
        [
            dcc.Store("run-id", data=LIVE_ID),
            dcc.Store("editable", data=False),
            html.Div(
                [html.Div(heading, className="heading"), html.Div(actions, className="actions")],
                className="head",
            ),
            slot("host-problem", "banners"),
            slot("gpu-cards", "gpus"),
            timeline_panel(),
            dialog(
                "keep",
                "Keep the last minutes",
                [hint("The last hour of readings is available."), keep],
            ),
        ],
        **attrs(data_run=LIVE_ID, data_live="", data_title="Live"),
    )


def _gauge(label: str, value: float | None, limit: float | None, text: str) -> Node:
    share = min(value / limit, 1.0) if value is not None and limit else 0.0
    bar = html.Div(html.Span(style={"width": f"{share:.1%}"}), className="gauge")
    return html.Div([html.Span(label, className="muted"), html.B(text), bar], className="reading")


def _card(gpu: GpuStatus) -> Node:
    title = [html.H2(f"GPU {gpu.index}"), html.Span(gpu.name, className="muted")]
    if gpu.lost:
        lost = hint("It no longer answers. Check dmesg; it may need a reset or a reboot.")
        return html.Div(
            [html.Div([*title, badge("Lost", "alarm")], className="heading"), lost],
            className="card",
        )
    if gpu.throttling:
        title.append(badge(f"Throttled: {', '.join(gpu.throttling)}", "caution"))
    power = f"{format_power(gpu.power_w)} of {format_power(gpu.power_limit_w)}"
    memory = f"{format_memory(gpu.memory_mib)} of {format_memory(gpu.memory_total_mib)}"
    used = DASH if gpu.utilization_pct is None else f"{gpu.utilization_pct}%"
    heat = DASH if gpu.temperature_c is None else f"{gpu.temperature_c} °C"
    parts = [
        html.Div(title, className="heading"),
        _gauge("Power", gpu.power_w, gpu.power_limit_w, power),
        _gauge("Memory", gpu.memory_mib, gpu.memory_total_mib, memory),
        hint(f"Utilisation {used} · {heat} · {_processes(gpu)}"),
    ]
    return html.Div(parts, className="card")


def _processes(gpu: GpuStatus) -> str:
    if not gpu.processes:
        return "processes unknown" if gpu.processes is None else "no process"
    listed = [
        f"{process.name or 'process'} {process.pid} ({format_memory(process.memory_mib)})"
        for process in gpu.processes[:MAX_PROCESSES]
    ]
    more = len(gpu.processes) - MAX_PROCESSES
    return ", ".join(listed) + (f" and {more} more" if more > 0 else "")


def _problem(status: HostStatus) -> Node:
    text = status.problem
    if status.stalled and status.sampled_at:
        age = format_duration(time.time() - status.sampled_at)
        text = f"The sampler has stalled: these readings are {age} old. {text or ''}"
    return html.Div(text, className="banner") if text else None


def _host() -> LiveHost:
    require_owner()
    if (host := current_site().host) is None:
        raise StoreError("This server samples no GPUs. Start it with --live.")
    return host


def _run_link(text: str, run_id: str) -> Node:
    return html.A(text, href=current_site().url(f"runs/{run_id}"))


@action("record")
def _record(_fields: Form) -> ActionResult:
    _host().start_recording()
    return ActionResult()


@action("stop")
def _stop(_fields: Form) -> ActionResult:
    run_id = _host().stop_recording()
    return ActionResult(["Saved. ", _run_link("Open the recording", run_id)] if run_id else None)


@action("keep")
def _keep(fields: Form) -> ActionResult:
    run_id = _host().keep_last(fields.number("minutes") or 0)
    return ActionResult(go=current_site().url(f"runs/{run_id}"))


def register(app: Dash) -> None:
    @app.callback(
        Output("gpu-cards", "children"),
        Output("host-problem", "children"),
        Input("drawn", "data"),
        Input("digest", "data"),
    )
    def fill(_drawn: object, _digest: object) -> tuple[Node, Node]:
        status = _host().status()
        return [_card(gpu) for gpu in status.gpus], _problem(status)

    @app.callback(Output("recording", "children"), Input("shape", "data"))
    def recording(_shape: object) -> Node:
        if run_id := _host().status().recording:
            return [
                _run_link("Recording…", run_id),
                action_button("stop", "Stop recording", "primary"),
            ]
        return action_button("record", "Start recording", "primary")
