"""The Live page shows this host's GPUs now, a timeline of the last hour, and the jobs."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from dash import Dash, Input, Output, State, dcc, html

from wattline.analysis import units
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import Query, use_energy_unit, view_link
from wattline.components.run_changes import ask_if_anothers
from wattline.components.status import status_badge
from wattline.components.timeline_panel import timeline_panel
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    button,
    dialog,
    field,
    form,
    head,
    hint,
    link,
    notice,
    slot,
    table,
)
from wattline.live.host import GpuStatus, HostStatus, LiveHost
from wattline.live.jobs.record import HostJob
from wattline.live.readings.history import KEEP_S
from wattline.server.access import LIVE_ID, live_host
from wattline.server.site import current_site
from wattline.store.errors import StoreError

PAGE_JOBS = 10
MAX_HOLDERS = 3
IDLE_SHOWN_S = 60.0
UNSEEN_REMEDY = (
    "Wattline cannot see the processes on {}, so their user and command are unknown. In a "
    "container, share the host's processes (--pid=host). If /proc is mounted with hidepid, add "
    "the server's user to the group that may read it."
)
# NVML's clock event reasons, without those that hold nothing back, such as being idle.
THROTTLE_REASONS = {
    4: "power cap",
    8: "hardware slowdown",
    0x60: "temperature",
    0x80: "power brake",
}


def layout() -> Node:
    host = current_site().host
    if host is None:
        return notice(
            "This server samples no GPUs",
            html.P(["Start it on the GPU host with ", html.Code("wattline --live"), "."]),
            html.P(["To see this page without a GPU, use ", html.Code("wattline --simulate"), "."]),
        )
    status = host.status()
    heading = [
        html.H1(status.hostname),
        badge("Simulated", "caution") if status.simulated else None,
        html.Span(className="badge pulse", role="status"),
        html.Span(id="free-gpus", className="muted"),
    ]
    actions = [button("Keep the last minutes", data_open="keep"), slot("recording", "actions")]
    minutes = field("Minutes", "minutes", 10, kind="number", min=0, required=True)
    keep = form("keep", [minutes, button("Keep as a run", "primary")], "fields")
    missing = "" if status.gpus else "none" if status.reads_cpu else "unread"
    about = hint("The last hour of readings is available.")
    return html.Div(
        [
            dcc.Store("run-id", data=LIVE_ID),
            dcc.Store("editable", data=False),
            head(heading, actions),
            slot("host-problem", "banners"),
            slot("gpu-cards", f"gpus {missing}"),
            timeline_panel(),
            slot("jobs", "card stack jobs"),
            dialog("keep", "Keep the last minutes", [about, keep]),
        ],
        **attrs(data_run=LIVE_ID, data_live="", data_title="Live"),
    )


def _gauge(label: str, value: float | None, limit: float | None, text: str) -> Node:
    share = min(value / limit, 1.0) if value is not None and limit else 0.0
    bar = html.Progress(value=f"{share:.3f}", max="1", **attrs(aria_label=label))
    return html.Div([html.Span(label, className="muted"), html.B(text), bar], className="reading")


def _card(gpu: GpuStatus, running: Sequence[HostJob]) -> Node:
    title = [html.H2(f"GPU {gpu.index}"), html.Span(gpu.name, className="muted")]
    if (now := gpu.reading) is None:
        lost = hint("It no longer answers. Check dmesg; it may need a reset or a reboot.")
        heading = html.Div([*title, badge("Lost", "alarm")], className="heading")
        return html.Div([heading, lost], className="card")
    if gpu.free:
        title.append(badge("Free", "live"))
    if reasons := [words for bits, words in THROTTLE_REASONS.items() if (now.throttle or 0) & bits]:
        title.append(badge(f"Throttled: {', '.join(reasons)}", "caution"))
    power = f"{units.format_power(now.power_w)} of {units.format_power(now.power_limit_w)}"
    memory = f"{units.format_memory(now.memory_mib)} of {units.format_memory(now.memory_total_mib)}"
    used = units.DASH if now.utilization_pct is None else f"{now.utilization_pct}%"
    heat = units.DASH if now.temperature_c is None else f"{now.temperature_c} °C"
    parts = [
        html.Div(title, className="heading"),
        _gauge("Power", now.power_w, now.power_limit_w, power),
        _gauge("Memory", now.memory_mib, now.memory_total_mib, memory),
        hint(f"Utilisation {used} · {heat}"),
        _holders(gpu, running),
    ]
    return html.Div(parts, className="card")


def _problems(status: HostStatus, running: Sequence[HostJob]) -> Node:
    text = status.problem
    if status.stalled and status.sampled_at and status.gpus:
        age = units.format_duration(time.time() - status.sampled_at)
        text = f"The sampler has stalled: these readings are {age} old. {text or ''}"
    texts = [text, _unseen_notice(status.gpus, running)]
    return [html.Div(each, className="banner") for each in texts if each]


def _free_gpus(status: HostStatus) -> str:
    free = [str(gpu.index) for gpu in status.gpus if gpu.free]
    if status.stalled or not status.gpus:
        return ""
    return f"Free: GPU {', '.join(free)}" if free else "No GPU is free"


def _holders(gpu: GpuStatus, running: Sequence[HostJob]) -> Node:
    """Returns who is on a GPU, as a line of its card."""
    if not gpu.pids:
        busy = gpu.reading and gpu.reading.busy
        return None if gpu.free else hint("In use" if busy else "Its processes are unknown")
    jobs = _jobs_on(gpu, running)
    lines = [html.P([html.B(_user(job)), f" {job.origin.program}"]) for job in jobs[:MAX_HOLDERS]]
    more = len(jobs) - MAX_HOLDERS
    return html.Div([*lines, hint(f"and {more} more") if more > 0 else None], className="holders")


def _unseen_notice(gpus: Sequence[GpuStatus], running: Sequence[HostJob]) -> str | None:
    """Returns what to do about GPUs whose processes cannot be seen, if there are any."""
    # A process that ends just as it is listed is unseen for a second, which needs no remedy.
    unseen = [job for job in running if not job.origin.user and job.seen_at > job.started_at + 2]
    indices = [
        str(gpu.index)
        for gpu in gpus
        if (_jobs_on(gpu, unseen) if gpu.pids else not (gpu.free or gpu.lost))
    ]
    return UNSEEN_REMEDY.format(f"GPU {', '.join(indices)}") if indices else None


def _jobs_card(host: LiveHost, query: Query) -> Node:
    """Returns the table of jobs: the running ones, and the page of ended ones that is asked for."""
    page = max(int(min(query.number("page") or 1, 1e6)), 1)
    ended = host.jobs.ended(PAGE_JOBS + 1, (page - 1) * PAGE_JOBS)
    jobs = (host.jobs.running() if page == 1 else []) + ended[:PAGE_JOBS]
    oldest_s = host.history.oldest_s()
    header = ["Job", "Status", "On", "Started", "Duration", "Energy", "Run"]
    rows = [_job_row(job, host.job_runs.run_of(job), oldest_s) for job in jobs]
    links = [
        link("Newer", view_link(page=page - 1)) if page > 1 else None,
        link("Older", view_link(page=page + 1)) if len(ended) > PAGE_JOBS else None,
    ]
    note = f"A job can be made a run for up to {KEEP_S // 86_400} days."
    if any(job.shared_gpus for job in jobs):
        note += " ≈ marks an estimated share of a GPU that other jobs used too."
    body = [table("Jobs", header, rows, 4), hint(note)] if rows else [hint("No job has run yet.")]
    pager = html.Div(links, className="pager") if any(each is not None for each in links) else None
    return [html.H2("Jobs"), *body, pager]


def _jobs_on(gpu: GpuStatus, jobs: Sequence[HostJob]) -> list[HostJob]:
    return [job for job in jobs if set(job.pids).intersection(gpu.pids or ())]


def _user(job: HostJob) -> str:
    return job.origin.user or "Unknown user"


def _job_row(job: HostJob, run_id: str | None, oldest_s: float) -> list[Node]:
    origin, idle_s = job.origin, job.seen_at - job.busy_at
    command = origin.command or f"process {origin.pid}"
    slurm = f" Slurm job {origin.slurm_id}" if origin.slurm_id else None
    name = [html.B(_user(job)), slurm, html.Code(command, title=command, className="command")]
    state = status_badge(job.status)
    if job.ended_at is None and idle_s > IDLE_SHOWN_S:
        state = badge(f"Idle for {units.format_duration(idle_s // 60 * 60)}", "caution")
    run: Node = html.Span(units.DASH, title="Its readings are no longer kept")
    if run_id:
        run = _run_link("Open", run_id)
    elif job.seen_at > oldest_s:
        run = action_button("job-run", "Make a run", "link", job=job.id)
    return [
        name,
        state,
        f"GPU {', '.join(map(str, job.gpus))}",
        f"{datetime.fromtimestamp(job.started_at):%d %b, %H:%M}".removeprefix("0"),
        units.format_duration(job.seen_at - job.started_at),
        ("≈ " if job.shared_gpus else "") + units.format_watt_hours(job.energy_j),
        run,
    ]


def _run_link(text: str, run_id: str) -> Node:
    return html.A(text, href=current_site().url(f"runs/{run_id}"))


@action("record")
def _record(_fields: Form) -> ActionResult:
    live_host().start_recording()
    return ActionResult()


@action("stop")
def _stop(fields: Form) -> ActionResult:
    recording = live_host().status().recording
    ask_if_anothers(fields, current_site().catalog.listing(0, filter(None, [recording])), "Stop")
    run_id = live_host().job_runs.stop_recording()
    return ActionResult(["Saved. ", _run_link("Open the recording", run_id)] if run_id else None)


@action("keep")
def _keep(fields: Form) -> ActionResult:
    run_id = live_host().keep_last(fields.number("minutes") or 0)
    return ActionResult(go=current_site().url(f"runs/{run_id}"))


@action("job-run")
def _make_run(fields: Form) -> ActionResult:
    run_id = live_host().job_runs.make_run(fields.text("job"))
    return ActionResult(go=current_site().url(f"runs/{run_id}"))


def register(app: Dash) -> None:
    @app.callback(
        Output("gpu-cards", "children"),
        Output("host-problem", "children"),
        Output("free-gpus", "children"),
        Input("drawn", "data"),
        Input("digest", "data"),
        Input("outline", "data"),
    )
    def fill(*_signals: object) -> tuple[Node, Node, str]:
        status, running = live_host().status(), []
        with suppress(StoreError):  # the status names that problem
            running = live_host().jobs.running()
        cards = [_card(gpu, running) for gpu in status.gpus]
        return cards, _problems(status, running), _free_gpus(status)

    @app.callback(Output("recording", "children"), Input("outline", "data"))
    def recording(_outline: object) -> Node:
        if run_id := live_host().status().recording:
            stop = action_button("stop", "Stop recording", "primary")
            return [_run_link("Recording…", run_id), stop]
        return action_button("record", "Start recording", "primary")

    @app.callback(
        Output("jobs", "children"),
        Input("outline", "data"),
        Input("digest", "data"),
        Input("lists", "data"),
        State("query", "data"),
    )
    def jobs(_outline: object, _digest: object, _lists: object, query: str) -> Node:
        use_energy_unit(query)
        try:
            return _jobs_card(live_host(), Query(query))
        except StoreError as error:
            return hint(str(error))
