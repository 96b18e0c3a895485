"""`wattline push`: sends files as a new run, or completes the run of a recording."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from wattline.recorder.console import say
from wattline.recorder.files import files_under
from wattline.recorder.folder import FILES, RecordingFiles, recordings_in
from wattline.recorder.server_api import PIECE_BYTES, OutageError, ServerApi, ServerError
from wattline.recorder.streaming import RecordingSender

T = TypeVar("T")

RETRY_WAITS_S = (0.5, 2, 5)
MAX_READING_WAIT_S = 600


def push(
    paths: Sequence[Path],
    server: str,
    token: str | None,
    project: str = "",
    tags: Sequence[str] = (),
) -> str:
    """Send finished files as one run, and return its URL.

    Files that the server could not read are listed on standard error.
    """
    api = ServerApi(server, token)
    try:
        files = files_under(paths)
        if not files:
            raise ServerError("There are no files to send. Hidden files and weights are left out.")
        name = paths[0].resolve().name if len(paths) == 1 and paths[0].is_dir() else None
        run, url = _complete(api, paths, files) or _upload(api, files, {"name": name})
    except OSError as error:
        cause = f"Cannot read {error.filename}: {error.strerror}." if error.filename else str(error)
        raise ServerError(cause) from error
    if project or tags:
        api.call("POST", f"/api/runs/{run}/labels", json={"project": project, "tags": tags})
    try:
        _wait_until_read(api, run)
    except ServerError as error:
        say(f"The files arrived, but whether they could be read is not known. {error}")
    return url


def _complete(
    api: ServerApi, paths: Sequence[Path], files: Mapping[str, Path]
) -> tuple[str, str] | None:
    """Send what a server lacks of a recording, and return its run's id and URL.

    Return None if the files need a new run: they are no recording that was streamed or is part of a
    larger job, or that recording's run was deleted.
    """
    folders = [found for path in paths if path.is_dir() and (found := recordings_in(path))]
    if len(folders) != 1 or not any(each.streamed or each.identity.job for each in folders[0]):
        return None
    try:
        senders = [_send_recording(api, recording) for recording in folders[0]]
    except ServerError as error:
        if error.status != 404:
            raise
        return None  # its run was deleted
    own = {recording.path(name).resolve() for recording in folders[0] for name in FILES}
    last = senders[-1]
    others = {
        name: file
        for name, file in files.items()
        if file.resolve() not in own and last.sizes.get(name) != file.stat().st_size
    }
    return _upload(api, others, {"run": last.run_id}) if others else (last.run_id, last.url)


def _send_recording(api: ServerApi, recording: RecordingFiles) -> RecordingSender:
    sender = RecordingSender(api, recording)
    sender.open()
    api.call("GET", f"/api/runs/{sender.run_id}/progress")  # a deleted run's stream is still open
    while _with_retries(lambda: sender.send_pieces(last=True)):
        pass
    sender.finish()
    return sender


def _upload(api: ServerApi, files: Mapping[str, Path], target: object) -> tuple[str, str]:
    (upload,) = api.call("POST", "/api/uploads", "id", json=target)
    for name, file in files.items():
        _send_file(api, f"/api/uploads/{upload}", name, file)
    run, url = api.call("POST", f"/api/uploads/{upload}/commit", "id", "url")
    return str(run), str(url)


def _send_file(api: ServerApi, prefix: str, name: str, path: Path) -> None:
    with path.open("rb") as file:
        size = path.stat().st_size  # A log that still grows is sent as it is now.
        offset = 0
        while True:
            file.seek(offset)
            piece = file.read(min(PIECE_BYTES, size - offset))
            offset = _with_retries(partial(api.put, prefix, name, offset, piece))
            if offset >= size or not piece:
                return


def _with_retries(request: Callable[[], T]) -> T:
    for wait_s in RETRY_WAITS_S:
        try:
            return request()
        except OutageError:
            time.sleep(wait_s)
    return request()


def _wait_until_read(api: ServerApi, run: str) -> None:
    deadline_s = time.monotonic() + MAX_READING_WAIT_S
    while time.monotonic() < deadline_s:
        done, problems = api.call("GET", f"/api/runs/{run}/progress", "done", "problems")
        if done:
            for problem in problems:
                say(problem)
            return
        time.sleep(0.2)
    say("The server is still reading the files.")
