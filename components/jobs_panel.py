"""Shows the host's jobs on the Live page: who is on which GPU, and what ran recently."""

from collections.abc import Sequence
from datetime import datetime

from dash import html

from wattline.analysis.job.status import RunStatus
from wattline.analysis.units import DASH, format_duration, format_watt_hours
from wattline.components.chart.view import Query, view_link
from wattline.components.status import status_badge
from wattline.components.widgets import Node, action_button, badge, hint, link, table
from wattline.live.host import LiveHost
from wattline.live.jobs.record import HostJob
from wattline.live.readings.history import KEEP_S
from wattline.live.readings.sampler import GpuStatus
from wattline.server.site import current_site

PAGE_JOBS = 10
MAX_HOLDERS = 3
IDLE_SHOWN_S = 60.0
UNSEEN_REMEDY = (
    "Wattline cannot see the processes on {}, so their user and command are unknown. In a "
    "container, share the host's processes (--pid=host). If /proc is mounted with hidepid, add "
    "the server's user to the group that may read it."
)


def holders(gpu: GpuStatus, running: Sequence[HostJob]) -> Node:
    """Returns who is on a GPU, as a line of its card."""
    if not gpu.pids:
        return None if gpu.free else hint("Its processes are unknown")
    jobs = _jobs_on(gpu, running)
    lines = [html.P([html.B(_user(job)), f" {job.origin.program}"]) for job in jobs[:MAX_HOLDERS]]
    more = len(jobs) - MAX_HOLDERS
    return html.Div([*lines, hint(f"and {more} more") if more > 0 else None], className="holders")


def unseen_notice(gpus: Sequence[GpuStatus], running: Sequence[HostJob]) -> str | None:
    """Returns what to do about GPUs whose processes cannot be seen, if there are any."""
    # A process that ends just as it is listed is unseen for a second, which needs no remedy.
    unseen = [job for job in running if not job.origin.user and job.seen_at > job.started_at + 2]
    indices = [
        str(gpu.index)
        for gpu in gpus
        if (_jobs_on(gpu, unseen) if gpu.pids else not (gpu.free or gpu.lost))
    ]
    return UNSEEN_REMEDY.format(f"GPU {', '.join(indices)}") if indices else None


def jobs_card(host: LiveHost, query: Query) -> Node:
    """Returns the table of jobs: the running ones, and the page of ended ones that is asked for."""
    page = max(int(min(query.number("page") or 1, 1e6)), 1)
    ended = host.jobs.ended(PAGE_JOBS + 1, (page - 1) * PAGE_JOBS)
    jobs = (host.jobs.running() if page == 1 else []) + ended[:PAGE_JOBS]
    oldest_s = host.history.oldest_s()
    header = ["Job", "Status", "On", "Started", "Duration", "Energy", "Run"]
    rows = [_row(job, host.job_runs.run_of(job), oldest_s) for job in jobs]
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


def _row(job: HostJob, run_id: str | None, oldest_s: float) -> list[Node]:
    origin, idle_s = job.origin, job.seen_at - job.busy_at
    command = origin.command or f"process {origin.pid}"
    slurm = f" Slurm job {origin.slurm_id}" if origin.slurm_id else None
    name = [html.B(_user(job)), slurm, html.Code(command, title=command, className="command")]
    status = RunStatus(job.state, job.exit_code, ended=job.ended_at is not None)
    state = status_badge(status)
    if job.ended_at is None and idle_s > IDLE_SHOWN_S:
        state = badge(f"Idle for {format_duration(idle_s // 60 * 60)}", "caution")
    run: Node = html.Span(DASH, title="Its readings are no longer kept")
    if run_id:
        run = html.A("Open", href=current_site().url(f"runs/{run_id}"))
    elif job.seen_at > oldest_s:
        run = action_button("job-run", "Make a run", "link", job=job.id)
    return [
        name,
        state,
        f"GPU {', '.join(map(str, job.gpus))}",
        f"{datetime.fromtimestamp(job.started_at):%d %b, %H:%M}".removeprefix("0"),
        format_duration(job.seen_at - job.started_at),
        ("≈ " if job.shared_gpus else "") + format_watt_hours(job.energy_j),
        run,
    ]
