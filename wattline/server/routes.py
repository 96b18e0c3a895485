"""The routes that read runs, jobs and usage, or delete a run. docs/api.md lists them."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

from flask import Blueprint, Flask, Response, jsonify, request, send_file
from werkzeug.utils import secure_filename

from wattline.live.jobs.usage import Usage
from wattline.reports.export import export_table
from wattline.reports.report import build_report
from wattline.server import access, guard, responses, sending
from wattline.server.site import Site, current_site
from wattline.store.catalog import ListedRun
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.library import OpenedRun
from wattline.store.state.tariff import usable_tariff

EXPORT_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
JOB_KEYS = ("id", "gpus", "started_at", "ended_at", "energy_j")
PAGE_JOBS = 1_000

routes = Blueprint("api", __name__)


def install(app: Flask, site: Site) -> None:
    """Give a Flask app Wattline's guards, routes, headers and error pages."""
    app.extensions["wattline"] = site
    site.library.view_cache.init_app(app)
    guard.install(app)
    responses.install(app)
    app.register_blueprint(routes)
    app.register_blueprint(sending.routes)


@routes.get("/healthz")
def health() -> Response:
    return jsonify(status="ok")


@routes.get("/api/runs")
def list_runs() -> Response:
    access.require_owner()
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
    return access.open_run(run_id, tuple(sorted(set(filter(None, request.args.getlist("gpu"))))))


@routes.get("/api/runs/<run_id>/report")
def report(run_id: str) -> Response:
    tariff = usable_tariff(current_site().library.data_dir)
    found = build_report(_open_with_gpus(run_id).timeline, tariff)
    for source in () if access.may_read_files(run_id) else found["sources"]:
        source["unread"] = [lines | {"example": None} for lines in source["unread"]]
    return jsonify(found)


@routes.get("/api/runs/<run_id>/progress")
def progress(run_id: str) -> Response:
    access.require_view(run_id)
    return jsonify(asdict(current_site().library.progress(run_id)))


@routes.get("/api/runs/<run_id>/files/<path:path>")
def download(run_id: str, path: str) -> Response:
    if not access.may_read_files(run_id):
        raise access.DeniedError("Your link does not give this run's files.")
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
    return _download(chunks, f"{secure_filename(opened.run.name) or 'run'}-{table}", file_format)


@routes.delete("/api/runs/<run_id>")
def delete(run_id: str) -> Response:
    access.require_owner()
    current_site().library.runs.set_deleted(run_id, True)
    return jsonify(id=run_id)


def site_usage(by: str) -> Usage:
    access.require_owner()
    settings = current_site().settings
    return Usage(settings.data_dir, by, settings.simulate)


@routes.get("/api/jobs")
def list_jobs() -> list[dict[str, Any]]:
    access.require_owner()  # commands can hold secrets
    site, offset = current_site(), request.args.get("offset", "0")
    if not (offset.isdecimal() and len(offset) < 10):
        raise StoreError("The offset must be a whole number, such as 1000.")
    if (host := site.host) is None:
        return []
    jobs = host.jobs.running() if not int(offset) else []
    return [
        {
            **{key: getattr(job, key) for key in JOB_KEYS},
            **{key: getattr(job.origin, key) for key in ("user", "command", "slurm_id")},
            "run": host.job_runs.run_of(job),
            "estimated": bool(job.shared_gpus),
            "status": job.status.to_json(),
            "simulated": site.settings.simulate,
        }
        for job in jobs + host.jobs.ended(PAGE_JOBS, int(offset))
    ]


@routes.get("/api/usage.csv")
def usage_csv() -> Response:
    usage, month = site_usage(request.args.get("by", "user")), request.args.get("month")
    name = "-".join(filter(None, ["simulated" * usage.simulated, "usage", month]))
    return _download(usage.as_csv(month), name, "csv")


def _download(content: str | Iterable[bytes], name: str, file_format: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    return Response(content, mimetype=EXPORT_TYPES[file_format], headers=headers)
