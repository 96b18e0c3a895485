"""Adds dcgm-exporter's readings to a run: first a time range, then the GPUs or the job."""

import time
from datetime import UTC, datetime

from dash import html, set_props

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import (
    Node,
    button,
    checklist,
    dialog,
    form,
    hint,
    labelled,
    select,
    slot,
    text_input,
)
from wattline.live.prometheus import Inventory, Prometheus, default_range
from wattline.server.site import current_site
from wattline.store.errors import StoreError

MAX_JOBS = 500


def prometheus_dialog(shown: RunInView) -> Node:
    if not current_site().prometheus:
        return None
    last_hour = time.time() - 3600, time.time(), "No log of this run has a date: choose a range."
    start_s, end_s, assumed = default_range(shown.timeline) or last_hour
    fields = [
        _time_field("From (UTC)", "start", start_s),
        _time_field("To (UTC)", "end", end_s + 1),
    ]
    search = form("find-gpus", [*fields, button("Find GPUs")], "fields", run=shown.run_id)
    return dialog("prometheus", "Add from Prometheus", [hint(assumed), search, slot("found-gpus")])


def _time_field(label: str, name: str, epoch_s: float) -> Node:
    value = f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%dT%H:%M:%S}"
    return labelled(label, text_input(name, value, "datetime-local", step=1, required=True))


def _prometheus() -> Prometheus:
    if not (prometheus := current_site().prometheus):
        raise StoreError("Start the server with --prometheus URL.")
    return prometheus


def _range_s(submitted: Form) -> tuple[float, float]:
    try:
        start, end = (datetime.fromisoformat(submitted.text(name)) for name in ("start", "end"))
    except ValueError as error:
        raise StoreError("Give both ends of the range as a date and a time.") from error
    return start.replace(tzinfo=UTC).timestamp(), end.replace(tzinfo=UTC).timestamp()


def _choices(found: Inventory, submitted: Form) -> Node:
    hosts = {gpu.host: gpu.host or "No host name" for gpu in found.gpus}
    gpus = {gpu.uuid: f"{gpu.host} GPU {gpu.index} · {gpu.name}".strip() for gpu in found.gpus}
    jobs = {f"{job.label}={job.value}": f"{job.label} {job.value}" for job in found.jobs[:MAX_JOBS]}
    parts = [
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
    set_props("found-gpus", {"children": _choices(found, submitted) if found.gpus else nothing})
    return ActionResult(keep_open=True)


@action("import-gpus")
def _import(submitted: Form) -> ActionResult:
    prometheus, range_s, uuids = _prometheus(), _range_s(submitted), submitted.texts("uuid")
    if hosts := submitted.texts("host"):
        uuids += [gpu.uuid for gpu in prometheus.inventory(*range_s).gpus if gpu.host in hosts]
    label, _, value = submitted.text("job").partition("=")
    job = (label, value) if label else None
    added = prometheus.import_into(
        current_site().library, submitted.text("run"), *range_s, uuids, job
    )
    return ActionResult(f"Added {counted(added, 'power reading')}.", reload=True)
