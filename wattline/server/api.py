"""The routes that read and delete runs. docs/api.md lists them."""

from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

from flask import Blueprint, Response, jsonify, request, send_file
from werkzeug.utils import secure_filename

from wattline.reports.export import export_table
from wattline.reports.report import build_report
from wattline.server.access import (
    DeniedError,
    may_read_files,
    open_run,
    require_owner,
    require_view,
)
from wattline.server.site import current_site
from wattline.store.catalog import ListedRun
from wattline.store.errors import NotFoundError
from wattline.store.library import OpenedRun
from wattline.store.state.tariff import usable_tariff

EXPORT_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

routes = Blueprint("api", __name__)


@routes.get("/healthz")
def health() -> Response:
    return jsonify(status="ok")


@routes.get("/api/runs")
def list_runs() -> Response:
    require_owner()
    return jsonify([_described(listed) for listed in current_site().catalog.listing()])


def _described(listed: ListedRun) -> dict[str, Any]:
    run, summary = listed.run, listed.summary
    found = summary.forecast if summary else None
    return {
        "id": listed.id,
        "name": listed.name,
        "url": current_site().absolute_url(f"runs/{listed.id}"),
        **{key: getattr(run, key, None) for key in ("project", "user", "tags", "created_at")},
        "started_at": listed.started_at,
        "files": [file.path for file in (*run.present, *run.attachments)] if run else [],
        "growing": run.growing if run else False,
        "duration_s": summary.duration_s if summary else None,
        "energy_j": summary.energy_j if summary else None,
        "simulated": summary.simulated if summary else None,
        "status": summary.status.to_json() if summary else None,
        "forecast": found and found.priced(usable_tariff(current_site().library.data_dir)),
        "problem": listed.problem,
    }


def _open_with_gpus(run_id: str) -> OpenedRun:
    """Opens a run with the GPUs that the query ticks, as the page does."""
    return open_run(run_id, tuple(sorted(set(filter(None, request.args.getlist("gpu"))))))


@routes.get("/api/runs/<run_id>/report")
def report(run_id: str) -> Response:
    tariff = usable_tariff(current_site().library.data_dir)
    found = build_report(_open_with_gpus(run_id).timeline, tariff)
    for source in () if may_read_files(run_id) else found["sources"]:
        source["unread"] = [lines | {"example": None} for lines in source["unread"]]
    return jsonify(found)


@routes.get("/api/runs/<run_id>/progress")
def progress(run_id: str) -> Response:
    require_view(run_id)
    return jsonify(asdict(current_site().library.progress(run_id)))


@routes.get("/api/runs/<run_id>/files/<path:path>")
def download(run_id: str, path: str) -> Response:
    if not may_read_files(run_id):
        raise DeniedError("Your link does not give this run's files.")
    runs = current_site().library.runs
    file = runs.get(run_id).file(path)
    if file.removed_at or not (stored := runs.path(run_id, file)).is_file():
        raise NotFoundError("This file is no longer in the run.")
    # With a type of its own, a browser would run an uploaded page or unpack a .gz.
    name = PurePosixPath(file.path).name
    return send_file(stored, "application/octet-stream", as_attachment=True, download_name=name)


@routes.get("/api/runs/<run_id>/export/<table>.<any(csv, parquet):file_format>")
def export(run_id: str, table: str, file_format: str) -> Response:
    opened = _open_with_gpus(run_id)
    try:
        chunks = export_table(opened.timeline, table, file_format, request.args.get("job") == "1")
    except ValueError as error:
        raise NotFoundError(str(error)) from error
    name = f"{secure_filename(opened.run.name) or 'run'}-{table}.{file_format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(chunks, mimetype=EXPORT_TYPES[file_format], headers=headers)


@routes.delete("/api/runs/<run_id>")
def delete(run_id: str) -> Response:
    require_owner()
    current_site().library.runs.set_deleted(run_id, True)
    return jsonify(id=run_id)
