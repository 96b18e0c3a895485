"""The routes by which files arrive in pieces: uploads, and recorders' streams; and new links.

The guard lets only the owner reach them.
"""

import re
from dataclasses import replace
from typing import TypeVar

from flask import Blueprint, Response, jsonify, request
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from wattline.data_loaders.errors import LoadError
from wattline.recorder.joining import RecorderIdentity
from wattline.server.site import current_site
from wattline.store.errors import StoreError, TooLargeError
from wattline.store.options.given import Answers, choices_for, parse_settings
from wattline.store.options.layout import parse_layout

MAX_PIECE_BYTES = 8 * 2**20

routes = Blueprint("sending", __name__, url_prefix="/api")
Body = TypeVar("Body", bound=BaseModel)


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


@routes.post("/links")
def make_link() -> Response:
    site, body = current_site(), _body(_NewLink)
    return jsonify(url=site.link_url(site.links.create(body.runs, "", body.expires_s, body.files)))


@routes.post("/runs/<run_id>/labels")
def label_run(run_id: str) -> Response:
    body = _body(_NewLabels)
    with current_site().library.runs.edit(run_id) as run:
        run.project, run.tags = body.project or run.project, [*run.tags, *body.tags]
    return jsonify(project=run.project, tags=run.tags)


@routes.post("/uploads")
def begin_upload() -> Response:
    body = _body(_NewUpload)
    uploads = current_site().uploads
    return jsonify(id=uploads.begin(body.name, body.run, body.files or {}, body.may_split))


@routes.get("/uploads/<upload_id>")
def upload_sizes(upload_id: str) -> Response:
    return jsonify(sizes=current_site().uploads.sizes(upload_id))


@routes.put("/uploads/<upload_id>/files/<path:path>")
def append_to_upload(upload_id: str, path: str) -> Response:
    return jsonify(size=current_site().uploads.append(upload_id, path, _offset(), _content()))


@routes.post("/uploads/<upload_id>/commit")
def commit_upload(upload_id: str) -> Response:
    return jsonify(_id_and_url(current_site().uploads.commit(upload_id)))


@routes.get("/uploads/<upload_id>/runs")
def runs_in_upload(upload_id: str) -> Response:
    return jsonify(current_site().uploads.preview(upload_id, _answers()))


@routes.post("/uploads/<upload_id>/runs")
def commit_upload_as_runs(upload_id: str) -> Response:
    ids = current_site().uploads.commit_split(upload_id, _answers())
    return jsonify(runs=list(map(_id_and_url, ids)), page=current_site().page_of(ids))


@routes.delete("/uploads/<upload_id>")
def cancel_upload(upload_id: str) -> Response:
    current_site().uploads.cancel(upload_id)
    return jsonify(id=upload_id)


@routes.post("/streams")
def begin_stream() -> Response:
    site, body = current_site(), _body(_NewStream)
    if body.recorder and body.recorder.job:
        run, number = site.streams.join(replace(body.recorder, id=body.key), body.name)
    else:
        run, number = site.streams.begin(body.key, body.name), 1
    return jsonify(**_id_and_url(run.id), sizes=site.library.runs.sizes(run), number=number)


@routes.put("/streams/<run_id>/files/<path:path>")
def append_to_stream(run_id: str, path: str) -> Response:
    return jsonify(size=current_site().streams.append(run_id, path, _offset(), _content()))


@routes.post("/streams/<run_id>/finish")
def finish_stream(run_id: str) -> Response:
    current_site().streams.finish(run_id, _body(_FinishedFiles).files)
    return jsonify(_id_and_url(run_id))


def _id_and_url(run_id: str) -> dict[str, str]:
    return {"id": run_id, "url": current_site().absolute_url(f"runs/{run_id}")}


def _answers() -> Answers:
    query = request.args
    try:
        layout = parse_layout("\n".join(query.getlist("layout"))) if "layout" in query else None
        given = [f"interval_s={it}" for it in query.getlist("interval_s") if it]
        interval_s = choices_for("", parse_settings(given)).interval_s
    except LoadError as error:
        raise StoreError(str(error)) from error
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
