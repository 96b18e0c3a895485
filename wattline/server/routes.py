"""The HTTP API, which docs/api.md lists. Uploads and recorders' streams arrive in pieces.

The guard lets only the owner reach a route, except that a link's holder may read its runs.
"""

import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import Any, TypeVar

from flask import Blueprint, Flask, Response, jsonify, request, send_file
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from werkzeug.utils import secure_filename

from wattline.live.jobs.usage import Usage
from wattline.recorder.joining import RecorderIdentity
from wattline.reports.export import export_table
from wattline.reports.report import build_report
from wattline.server import access, guard, responses
from wattline.server.site import Site, current_site
from wattline.store.catalog import ListedRun
from wattline.store.errors import NotFoundError, StoreError, TooLargeError
from wattline.store.library import OpenedRun
from wattline.store.options.given import Answers, choices_for, parse_settings
from wattline.store.options.layout import parse_layout
from wattline.store.state.tariff import usable_tariff

EXPORT_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
JOB_KEYS = ("id", "gpus", "started_at", "ended_at", "energy_j")
PAGE_JOBS = 1_000

routes = Blueprint("api", __name__)

MAX_PIECE_BYTES = 8 * 2**20

Body = TypeVar("Body", bound=BaseModel)


def install(app: Flask, site: Site) -> None:
    """Give a Flask app Wattline's guards, routes, headers and error pages."""
    app.extensions["wattline"] = site
    site.library.view_cache.init_app(app)
    guard.install(app)
    responses.install(app)
    app.register_blueprint(routes)


@routes.get("/healthz")
def health() -> Response:
    return jsonify(status="ok")


@routes.get("/api/runs")
def list_runs() -> Response:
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
    current_site().library.runs.set_deleted(run_id, True)
    return jsonify(id=run_id)


def site_usage(by: str) -> Usage:
    access.require_owner()
    settings = current_site().settings
    return Usage(settings.data_dir, by, settings.simulate)


@routes.get("/api/jobs")
def list_jobs() -> list[dict[str, Any]]:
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


class _NewUpload(BaseModel):
    name: str | None = None
    run: str | None = None
    files: dict[str, NonNegativeInt] | None = None
    may_split: bool = False


class _NewStream(BaseModel):
    key: str = Field(pattern=r"^[0-9a-f]{32}$")
    name: str | None = None
    recorder: RecorderIdentity | None = None


class _FinishedFiles(BaseModel):
    files: list[str] | None = None


class _NewLabels(BaseModel):
    project: str = ""
    tags: list[str] = []


class _NewLink(BaseModel):
    runs: list[str]
    expires_s: float | None = None
    files: bool = False


@routes.post("/api/links")
def make_link() -> Response:
    site, body = current_site(), _body(_NewLink)
    return jsonify(url=site.link_url(site.links.create(body.runs, "", body.expires_s, body.files)))


@routes.post("/api/runs/<run_id>/labels")
def label_run(run_id: str) -> Response:
    body = _body(_NewLabels)
    with current_site().library.runs.edit(run_id) as run:
        run.project, run.tags = body.project or run.project, [*run.tags, *body.tags]
    return jsonify(project=run.project, tags=run.tags)


@routes.post("/api/uploads")
def begin_upload() -> Response:
    body = _body(_NewUpload)
    uploads = current_site().uploads
    return jsonify(id=uploads.begin(body.name, body.run, body.files or {}, body.may_split))


@routes.get("/api/uploads/<upload_id>")
def upload_sizes(upload_id: str) -> Response:
    return jsonify(sizes=current_site().uploads.sizes(upload_id))


@routes.put("/api/uploads/<upload_id>/files/<path:path>")
def append_to_upload(upload_id: str, path: str) -> Response:
    return jsonify(size=current_site().uploads.append(upload_id, path, _offset(), _content()))


@routes.post("/api/uploads/<upload_id>/commit")
def commit_upload(upload_id: str) -> Response:
    return jsonify(_id_and_url(current_site().uploads.commit(upload_id)))


@routes.get("/api/uploads/<upload_id>/runs")
def runs_in_upload(upload_id: str) -> Response:
    return jsonify(current_site().uploads.preview(upload_id, _answers()))


@routes.post("/api/uploads/<upload_id>/runs")
def commit_upload_as_runs(upload_id: str) -> Response:
    ids = current_site().uploads.commit_split(upload_id, _answers())
    return jsonify(runs=list(map(_id_and_url, ids)), page=current_site().page_of(ids))


@routes.delete("/api/uploads/<upload_id>")
def cancel_upload(upload_id: str) -> Response:
    current_site().uploads.cancel(upload_id)
    return jsonify(id=upload_id)


@routes.post("/api/streams")
def begin_stream() -> Response:
    site, body = current_site(), _body(_NewStream)
    if body.recorder and body.recorder.job:
        run, number = site.streams.join(replace(body.recorder, id=body.key), body.name)
    else:
        run, number = site.streams.begin(body.key, body.name), 1
    return jsonify(**_id_and_url(run.id), sizes=site.library.runs.sizes(run), number=number)


@routes.put("/api/streams/<run_id>/files/<path:path>")
def append_to_stream(run_id: str, path: str) -> Response:
    return jsonify(size=current_site().streams.append(run_id, path, _offset(), _content()))


@routes.post("/api/streams/<run_id>/finish")
def finish_stream(run_id: str) -> Response:
    current_site().streams.finish(run_id, _body(_FinishedFiles).files)
    return jsonify(_id_and_url(run_id))


def _id_and_url(run_id: str) -> dict[str, str]:
    return {"id": run_id, "url": current_site().absolute_url(f"runs/{run_id}")}


def _answers() -> Answers:
    query = request.args
    layout = parse_layout("\n".join(query.getlist("layout"))) if "layout" in query else None
    given = [f"interval_s={it}" for it in query.getlist("interval_s") if it]
    interval_s = choices_for("", parse_settings(given)).interval_s
    return Answers(layout, " ".join(query.get("project", "").split()), interval_s)


def _offset() -> int:
    if not re.fullmatch(r"[0-9]{1,18}", offset := request.args.get("offset", "")):
        raise StoreError("Say where the piece starts, as in ?offset=0.")
    return int(offset)


def _content() -> bytes:
    if (request.content_length or 0) > MAX_PIECE_BYTES:
        raise TooLargeError(f"A request can carry at most {MAX_PIECE_BYTES:,} bytes.")
    return request.get_data(cache=False)


def _body(model: type[Body]) -> Body:
    try:
        return model.model_validate_json(_content() or b"{}", strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100] or "body"
        raise StoreError(f"The request's {place} is not usable. {first['msg']}.") from error
