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
    field,
    form,
    hint,
    slot,
    table,
)
from wattline.live.prometheus.log_range import log_range
from wattline.server.site import current_site
from wattline.store.errors import StoreError

if TYPE_CHECKING:  # it loads pandas, which a server without Prometheus does not need
    from wattline.live.prometheus.importing import ClusterJob, Prometheus

MAX_JOBS = 500
LIST_S = 7 * 86_400


def prometheus_dialog(shown: RunInView) -> Node:
    if not current_site().prometheus:
        return None
    undated = "No log of this run has a date, so this is the last week."
    log = log_range(shown.timeline)
    start_s, end_s = log[:2] if log else (time.time() - LIST_S, time.time())
    fields = [
        _time_field("From (UTC)", "start", start_s),
        _time_field("To (UTC)", "end", end_s + 1),
    ]
    hidden = {"run": shown.run_id, "order": "match" if log else "newest"}
    search = form("find-gpus", [*fields, button("Find jobs and GPUs")], "fields", **hidden)
    body = [hint(log.text if log else undated), search, slot("found-gpus", "stack")]
    return dialog("prometheus", "Add from Prometheus", body)


def _time_field(label: str, name: str, epoch_s: float) -> Node:
    value = f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%dT%H:%M:%S}"
    return field(label, name, value, kind="datetime-local", step=1, required=True)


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


def _job_row(job: "ClusterJob", run_id: str) -> list[Node]:
    start, end = (datetime.fromtimestamp(at_s, UTC) for at_s in (job.start_s, job.end_s))
    fields = {"start": start.isoformat(), "end": end.isoformat(), "job": urlencode(job.labels)}
    add = action_button("import-gpus", "Add", "link", run=run_id, **fields)
    return [job.name, f"{start:%d %b, %H:%M} to {end:%d %b, %H:%M}", str(job.gpu_count), add]


def _job_list(submitted: Form, warnings: set[str]) -> list[Node]:
    start_s, end_s = _range_s(submitted)
    jobs, order = _prometheus().jobs(start_s, end_s, warnings), ""
    if submitted.text("order") == "match":
        jobs.sort(key=lambda job: abs(job.start_s - start_s) + abs(job.end_s - end_s))
        order = " The best match is first."
    rows = [_job_row(job, submitted.text("run")) for job in jobs[:MAX_JOBS]]
    return [
        hint(f"{counted(len(jobs), 'job')} ran within a day of that range.{order}"),
        table("Jobs", ["Job", "Within (UTC)", "GPUs", "Readings"], rows, 2) if rows else None,
    ]


def _gpu_choice(submitted: Form, warnings: set[str]) -> list[Node]:
    if not (found := _prometheus().gpus(*_range_s(submitted), warnings)):
        return [html.P("Prometheus has no GPU power readings in that range. Check the time zone.")]
    hosts = {gpu.host: gpu.host or "No host name" for gpu in found}
    gpus = {gpu.uuid: f"{gpu.host} GPU {gpu.number} · {gpu.name}".strip() for gpu in found}
    parts = [
        html.Details([html.Summary(counted(len(hosts), "host")), checklist("host", hosts, ())]),
        html.Details([html.Summary(counted(len(gpus), "GPU")), checklist("uuid", gpus, ())]),
        hint("Tick whole hosts or single GPUs to add for that range. With none ticked, all are."),
        button("Add to the run", "primary"),
    ]
    kept = {name: submitted.text(name) for name in ("run", "start", "end")}
    return [form("import-gpus", parts, "stack", **kept)]


@action("find-gpus")
def _find(submitted: Form) -> ActionResult:
    warnings: set[str] = set()
    found = []
    for title, part in (("Add GPUs", _gpu_choice), ("Or add a job", _job_list)):
        try:
            found += [html.H3(title), *part(submitted, warnings)]
        except StoreError as error:  # on a large cluster, only one of the two may be too much
            found += [html.H3(title), hint(str(error))]
    banner = html.Div(_prometheus().caveat(warnings), className="banner") if warnings else None
    set_props("found-gpus", {"children": [banner, *found]})
    return ActionResult(keep_open=True)


@action("import-gpus")
def _import(submitted: Form) -> ActionResult:
    prometheus, range_s, uuids = _prometheus(), _range_s(submitted), submitted.texts("uuid")
    if hosts := submitted.texts("host"):
        uuids += tuple(it.uuid for it in prometheus.gpus(*range_s, set()) if it.host in hosts)
    run_id, job = submitted.text("run"), parse_qsl(submitted.text("job"))
    added = prometheus.import_into(current_site().library, run_id, *range_s, uuids, job)
    return ActionResult(f"Added {counted(added, 'power reading')}.", reload=True)
