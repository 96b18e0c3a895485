"""Sends files to a Wattline server: a recording as it grows, or finished files with `push`."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from wattline.recorder.console import say
from wattline.recorder.files import files_under
from wattline.recorder.folder import FILES, HOST, RecordingFiles, numbered, recordings_in

# Under the 1 MB that nginx allows a request by default.
PIECE_BYTES = 960 * 1024
TIMEOUT_S = (5, 60)
SEND_INTERVAL_S = 0.5
MAX_RETRY_INTERVAL_S = 5.0
MIN_HOST_BYTES = 640  # requests are most of a recorder's work, so host.csv waits for a few rows
RETRY_WAITS_S = (0.5, 2, 5)  # of `push`
MAX_READING_WAIT_S = 600

_TRY_AGAIN = (408, 429, 502, 503, 504)


class ServerError(Exception):
    """A request failed. The message is a sentence for the user."""

    status: int | None = None  # the HTTP status, if the server answered


class OutageError(ServerError):
    """The server did not answer, but may later."""


class ServerApi:
    """A session with one server. Every failure is a ServerError that says what to do."""

    def __init__(self, server: str, token: str | None) -> None:
        self.server = _checked_address(server.strip())
        self._session = requests.Session()
        # The proxy, certificates and netrc are looked up once: that costs as much as a request.
        self._settings = self._session.merge_environment_settings(self.server, {}, None, None, None)
        self._session.trust_env, self._has_token = False, bool(token)
        self._session.auth = requests.utils.get_netrc_auth(self.server)
        if token:
            header = f"Bearer {token.strip()}"
            if not (header.isascii() and header.isprintable()):
                raise ServerError("The token has characters that no Wattline token has.")
            self._session.auth, self._session.headers["Authorization"] = None, header

    def call(self, method: str, path: str, *fields: str, **options: Any) -> list[Any]:
        """Send a request, and return the named fields of the server's JSON answer."""
        options |= self._settings
        try:
            response = self._session.request(
                method, self.server + path, timeout=TIMEOUT_S, allow_redirects=False, **options
            )
        except requests.exceptions.SSLError as error:
            raise ServerError(
                f"No secure connection to {self.server}: {_root_cause(error)}. For a private "
                "certificate authority, set REQUESTS_CA_BUNDLE."
            ) from error
        except OSError as error:  # Every error of requests is an OSError.
            raise OutageError(f"Cannot reach {self.server}: {_root_cause(error)}.") from error
        answer = {}
        with suppress(ValueError, TypeError):  # it is no JSON object
            answer = dict(response.json())
        complete = all(field in answer for field in fields)
        # With a 409, the server gives the offset from which to continue.
        gave_size = response.status_code == 409 and fields == ("size",)
        if complete and (200 <= response.status_code < 300 or gave_size):
            return [answer[field] for field in fields]
        error_type = OutageError if response.status_code in _TRY_AGAIN else ServerError
        refusal = error_type(f"{self.server} {self._why_not(response, answer)}")
        refusal.status = response.status_code
        raise refusal

    def _why_not(self, response: requests.Response, answer: dict[str, Any]) -> str:
        if response.status_code == 401:
            what = "refused the token as wrong" if self._has_token else "needs its token"
            return f"{what}. Give it with --token or WATTLINE_TOKEN."
        if "error" in answer:
            return f"refused: {answer['error']}"
        if response.is_redirect:
            return f"redirects to {response.headers['Location']}. Give the server's own address."
        return f"did not answer as a Wattline server does (HTTP {response.status_code})."


class Transfer:
    """An upload or a stream at `path`. Files go on from the `sizes` that the server reports.

    So an outage of any length costs no memory, and a lost answer cannot double a row.
    """

    def __init__(self, api: ServerApi, path: str, sizes: dict[str, int]) -> None:
        self._api, self.path, self.sizes = api, path, sizes

    def send_piece(self, name: str, path: Path, growing: bool = False) -> bool:
        """Send a file's next piece, and return whether there is more.

        Of a `growing` file, only whole lines are sent.
        """
        offset = self.sizes.get(name, 0)
        with path.open("rb") as file:
            file.seek(offset)
            piece = file.read(PIECE_BYTES)
        if growing and len(piece) < PIECE_BYTES:
            waits = name.startswith(Path(HOST).stem) and len(piece) < MIN_HOST_BYTES
            piece = b"" if waits else piece[: piece.rfind(b"\n") + 1]
        if not piece and (growing or name in self.sizes):
            return False
        target = f"{self.path}/files/{quote(name, errors='replace')}?offset={offset}"
        headers = {"Content-Type": "application/octet-stream"}
        (size,) = self._api.call("PUT", target, "size", data=piece, headers=headers)
        if not isinstance(size, int) or size < 0 or (piece and size == offset):
            raise ServerError(f"{self._api.server} did not take the next piece of {name}.")
        self.sizes[name] = size
        return len(piece) == PIECE_BYTES or size != offset + len(piece)


class Streamer:
    """Keeps a server's copy of a recording up to date, and tries again after any outage."""

    def __init__(self, files: RecordingFiles, api: ServerApi) -> None:
        self.api, self._files = api, files
        self.run_id = self.url = ""  # empty until the server has answered
        self.finished = self.token_refused = False
        self.ending = threading.Event()  # set it when the files are complete

    def open(self) -> None:
        """Create the run, join the job's, or find it again."""
        identity = self._files.identity
        body: dict[str, object] = {"key": identity.id, "name": self._files.folder.name}
        if identity.job:
            body["recorder"] = asdict(identity)
        # Its number among the run's recorders, which need not share a folder.
        self.run_id, self.url, sizes, self._number = self.api.call(
            "POST", "/api/streams", "id", "url", "sizes", "number", json=body
        )
        self.transfer = Transfer(self.api, f"/api/streams/{self.run_id}", sizes)

    def catch_up(self, last: bool) -> None:
        """Send a piece of each file in turn, so that none holds up the others."""
        remote, more = {name: numbered(name, self._number) for name in FILES}, True
        while more:
            more = False
            for name in self._files.with_rows():
                more |= self.transfer.send_piece(remote[name], self._files.path(name), not last)
        if last:
            self.api.call(
                "POST", f"{self.transfer.path}/finish", json={"files": [*remote.values()]}
            )
            self.finished = True

    def run(self) -> None:
        """Send until the server has all of it, or has refused the token."""
        wait_s, problem = SEND_INTERVAL_S, None
        while not (self.finished or self.token_refused):
            last, known_url = self.ending.is_set(), self.url
            try:
                if problem or not known_url:
                    self.open()
                if self.url != known_url:
                    say(f"Watch this run at {self.url}")
                self.catch_up(last)
                if problem:
                    say("The server has caught up.")
                wait_s, problem = SEND_INTERVAL_S, None
            except (ServerError, OSError) as error:
                self.token_refused = isinstance(error, ServerError) and error.status == 401
                if type(error) is not problem or self.token_refused:
                    outlook = "and will be sent when the server is back"
                    outlook = outlook if isinstance(error, OutageError) else "but is not streamed"
                    say(f"{error} The recording goes on in its folder, {outlook}.")
                wait_s, problem = min(2 * wait_s, MAX_RETRY_INTERVAL_S), type(error)
            if last:
                time.sleep(SEND_INTERVAL_S)
            else:
                self.ending.wait(wait_s)


def push(api: ServerApi, paths: Sequence[Path], project: str = "", tags: Sequence[str] = ()) -> str:
    """Send finished files as one run, and return its URL.

    Files that the server could not read are listed on standard error.
    """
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
        for recording in folders[0]:
            (stream := Streamer(recording, api)).open()
            api.call("GET", f"/api/runs/{stream.run_id}/progress")  # a deleted run is a 404 here
            _with_retries(partial(stream.catch_up, last=True))
    except ServerError as error:
        if error.status != 404:
            raise
        return None
    own = {recording.path(name).resolve() for recording in folders[0] for name in FILES}
    others = {
        name: file
        for name, file in files.items()
        if file.resolve() not in own and stream.transfer.sizes.get(name) != file.stat().st_size
    }
    return _upload(api, others, {"run": stream.run_id}) if others else (stream.run_id, stream.url)


def _upload(api: ServerApi, files: Mapping[str, Path], target: object) -> tuple[str, str]:
    (upload_id,) = api.call("POST", "/api/uploads", "id", json=target)
    upload = Transfer(api, f"/api/uploads/{upload_id}", {})
    for name, file in files.items():
        while _with_retries(partial(upload.send_piece, name, file)):
            pass
    run, url = api.call("POST", f"{upload.path}/commit", "id", "url")
    return str(run), str(url)


def _with_retries(request: Callable[[], object]) -> object:
    for wait_s in RETRY_WAITS_S:
        with suppress(OutageError):
            return request()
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


def _checked_address(server: str) -> str:
    """Return the address without its query, which may hold a token that must not be printed."""
    with suppress(ValueError):
        parts = urlsplit(server if "://" in server else f"http://{server}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    raise ServerError(f"{server!r} is not a server's address, such as http://lab:8050.")


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)
