"""Adds dcgm-exporter's readings to a run: those of a listed job, or of a time range and GPUs."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from dash import html, set_props

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    checklist,
    dialog,
    form,
    hint,
    labelled,
    select,
    slot,
    table,
    text_input,
)
from wattline.live.prometheus.log_range import default_range
from wattline.server.access import open_run
from wattline.server.site import current_site
from wattline.store.errors import StoreError

if TYPE_CHECKING:  # it loads pandas, which a server without Prometheus does not need
    from wattline.live.prometheus.importing import ClusterJob, Inventory, ListedJob, Prometheus

MAX_JOBS = 500
LIST_S = 7 * 86_400


def prometheus_dialog(shown: RunInView) -> Node:
    if not current_site().prometheus:
        return None
    last_hour = time.time() - 3600, time.time(), "No log of this run has a date: choose a range."
    start_s, end_s, assumed = default_range(shown.timeline) or last_hour
    listing = action_button(
        "list-cluster-jobs", "List the cluster's jobs", "primary", run=shown.run_id
    )
    fields = [
        _time_field("From (UTC)", "start", start_s),
        _time_field("To (UTC)", "end", end_s + 1),
    ]
    search = form("find-gpus", [*fields, button("Find GPUs")], "fields", run=shown.run_id)
    return dialog(
        "prometheus",
        "Add from Prometheus",
        [
            listing,
            slot("cluster-jobs", "stack"),
            html.H3("Or choose a time range"),
            hint(assumed),
            search,
            slot("found-gpus"),
        ],
    )


def _time_field(label: str, name: str, epoch_s: float) -> Node:
    value = f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%dT%H:%M:%S}"
    return labelled(label, text_input(name, value, "datetime-local", step=1, required=True))


def _prometheus() -> "Prometheus":
    if not (prometheus := current_site().prometheus):
        raise StoreError("Start the server with --prometheus URL.")
    return prometheus


def _range_s(submitted: Form) -> tuple[float, float]:
    try:
        start, end = (datetime.fromisoformat(submitted.text(name)) for name in ("start", "end"))
    except ValueError as error:
        raise StoreError("Give both ends of the range as a date and a time.") from error
    return start.replace(tzinfo=UTC).timestamp(), end.replace(tzinfo=UTC).timestamp()


def _job_key(job: "ClusterJob") -> str:
    namespace = [(job.namespace_label, job.namespace)] if job.namespace else []
    return urlencode([(job.label, job.value), *namespace])


def _banner(text: str | None) -> Node:
    return html.Div(text, className="banner") if text else None


def _job_row(listed: "ListedJob", run_id: str) -> list[Node]:
    start, end = (datetime.fromtimestamp(at_s, UTC) for at_s in (listed.start_s, listed.end_s))
    fields = {"start": start.isoformat(), "end": end.isoformat(), "job": _job_key(listed.job)}
    return [
        listed.job.name,
        f"{start:%d %b, %H:%M} to {end:%d %b, %H:%M}",
        str(listed.gpu_count),
        action_button("import-gpus", "Add", "link", run=run_id, **fields),
    ]


@action("list-cluster-jobs")
def _list_jobs(submitted: Form) -> ActionResult:
    run_id, now_s = submitted.text("run"), time.time()
    dated = default_range(open_run(run_id).timeline)
    start_s, end_s, _ = dated or (now_s - LIST_S, now_s, "")
    # A day on either side holds the job's set-up, and a log whose zone was guessed wrongly.
    jobs, caveat = _prometheus().list_jobs(start_s - 86_400, end_s + 86_400)
    if dated:
        jobs.sort(key=lambda job: abs(job.start_s - start_s) + abs(job.end_s - end_s))
    when = (
        "within a day of this run's log; the best match is first" if dated else "in the last week"
    )
    rows = [_job_row(job, run_id) for job in jobs[:MAX_JOBS]]
    content = [
        _banner(caveat),
        table("Jobs", ["Job", "Within (UTC)", "GPUs", "Readings"], rows, 2) if rows else None,
        hint(f"{counted(len(jobs), 'job')} ran {when}."),
    ]
    set_props("cluster-jobs", {"children": content})
    return ActionResult(keep_open=True)


def _choices(found: "Inventory", submitted: Form) -> Node:
    hosts = {gpu.host: gpu.host or "No host name" for gpu in found.gpus}
    gpus = {gpu.uuid: f"{gpu.host} GPU {gpu.index} · {gpu.name}".strip() for gpu in found.gpus}
    jobs = {_job_key(job): job.name for job in found.jobs[:MAX_JOBS]}
    parts = [
        _banner(found.caveat),
        labelled("Job", select("job", {"": "Any"} | jobs)) if jobs else None,
        html.Details(
            [html.Summary(counted(len(hosts), "host")), checklist("host", hosts, ())], open=True
        ),
        html.Details([html.Summary(counted(len(gpus), "GPU")), checklist("uuid", gpus, ())]),
        hint(
            "Tick whole hosts or single GPUs. With none ticked, the job's GPUs, or all, are added."
        ),
        button("Add to the run", "primary"),
    ]
    kept = {name: submitted.text(name) for name in ("run", "start", "end")}
    return form("import-gpus", parts, "stack", **kept)


@action("find-gpus")
def _find(submitted: Form) -> ActionResult:
    found = _prometheus().inventory(*_range_s(submitted))
    nothing = html.P("Prometheus has no GPU power readings in that range. Check the time zone.")
    content = _choices(found, submitted) if found.gpus else [_banner(found.caveat), nothing]
    set_props("found-gpus", {"children": content})
    return ActionResult(keep_open=True)


@action("import-gpus")
def _import(submitted: Form) -> ActionResult:
    prometheus, range_s, uuids = _prometheus(), _range_s(submitted), submitted.texts("uuid")
    if hosts := submitted.texts("host"):
        uuids += [gpu.uuid for gpu in prometheus.inventory(*range_s).gpus if gpu.host in hosts]
    job = [part for pair in parse_qsl(submitted.text("job")) for part in pair]
    added = prometheus.import_into(
        current_site().library, submitted.text("run"), *range_s, uuids, job
    )
    return ActionResult(f"Added {counted(added, 'power reading')}.", reload=True)
