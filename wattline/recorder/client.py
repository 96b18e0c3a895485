"""Talks to a Wattline server's HTTP API."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from wattline.recorder.console import say
from wattline.recorder.files import files_under

# Under the 1 MB that nginx allows a request by default.
PIECE_BYTES = 960 * 1024
TIMEOUT_S = (5, 60)
RETRY_WAITS_S = (0.5, 2, 5)
MAX_READING_WAIT_S = 600

_TRY_AGAIN = (408, 429, 502, 503, 504)


class ServerError(Exception):
    """A request failed. The message is a sentence for the user."""


class OutageError(ServerError):
    """The server did not answer, but may later."""


class ServerApi:
    def __init__(self, server: str, token: str | None) -> None:
        self.server = _checked_address(server)
        self._session = requests.Session()
        if token:
            header = f"Bearer {token.strip()}"
            if not (header.isascii() and header.isprintable()):
                raise ServerError("The token has characters that no Wattline token has.")
            # As auth and not as a header, which an entry in ~/.netrc would replace.
            self._session.auth = _Authorization(header)

    def call(self, method: str, path: str, *fields: str, **options: Any) -> list[Any]:
        """Send a request, and return the named fields of the server's JSON answer."""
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
        answer = _json_object(response)
        complete = all(field in answer for field in fields)
        # With a 409, the server gives the offset from which to continue.
        gave_size = response.status_code == 409 and fields == ("size",)
        if complete and (200 <= response.status_code < 300 or gave_size):
            return [answer[field] for field in fields]
        raise self._refusal(response, answer)

    def put(self, prefix: str, name: str, offset: int, piece: bytes) -> int:
        """Send a piece of a file, and return how many of the file's bytes the server now holds."""
        path = f"{prefix}/files/{quote(name, errors='replace')}?offset={offset}"
        headers = {"Content-Type": "application/octet-stream"}
        (size,) = self.call("PUT", path, "size", data=piece, headers=headers)
        if not isinstance(size, int) or size < 0 or (piece and size == offset):
            raise ServerError(f"{self.server} did not take the next piece of {name}.")
        return size

    def _refusal(self, response: requests.Response, answer: dict[str, Any]) -> ServerError:
        status = response.status_code
        kind = OutageError if status in _TRY_AGAIN else ServerError
        if status == 401:
            return kind(f"{self.server} needs a valid token. Give it with --token.")
        if "error" in answer:
            return kind(f"{self.server} refused: {answer['error']}")
        if response.is_redirect:
            return kind(
                f"{self.server} redirects to {response.headers['Location']}. "
                "Give the server's own address."
            )
        return kind(f"{self.server} did not answer as a Wattline server does (HTTP {status}).")


def push(paths: Sequence[Path], server: str, token: str | None) -> str:
    """Sends finished files as one run, and returns its URL.

    Files that the server could not read are listed on standard error.
    """
    api = ServerApi(server, token)
    try:
        files = files_under(paths)
        if not files:
            raise ServerError("There are no files to send. Hidden files and weights are left out.")
        folder = paths[0].resolve().name if len(paths) == 1 and paths[0].is_dir() else None
        (upload,) = api.call("POST", "/api/uploads", "id", json={"name": folder})
        for name, file in files.items():
            _send_file(api, f"/api/uploads/{upload}", name, file)
    except OSError as error:
        cause = f"Cannot read {error.filename}: {error.strerror}." if error.filename else str(error)
        raise ServerError(cause) from error
    run, url = api.call("POST", f"/api/uploads/{upload}/commit", "id", "url")
    try:
        _wait_until_read(api, run)
    except ServerError as error:
        say(f"The files arrived, but whether they could be read is not known. {error}")
    return str(url)


def _send_file(api: ServerApi, prefix: str, name: str, path: Path) -> None:
    with path.open("rb") as file:
        size = path.stat().st_size  # A log that still grows is sent as it is now.
        offset = 0
        while True:
            file.seek(offset)
            piece = file.read(min(PIECE_BYTES, size - offset))
            offset = _put_with_retries(api, prefix, name, offset, piece)
            if offset >= size or not piece:
                return


def _put_with_retries(api: ServerApi, prefix: str, name: str, offset: int, piece: bytes) -> int:
    for wait_s in RETRY_WAITS_S:
        try:
            return api.put(prefix, name, offset, piece)
        except OutageError:
            time.sleep(wait_s)
    return api.put(prefix, name, offset, piece)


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


class _Authorization(requests.auth.AuthBase):
    def __init__(self, header: str) -> None:
        self._header = header

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._header
        return request


def _checked_address(server: str) -> str:
    """Return the address without its query, which may hold a token that must not be printed."""
    server = server.strip()
    try:
        parts = urlsplit(server if "://" in server else f"http://{server}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise ServerError(f"{server!r} is not a server's address, such as http://lab:8050.")


def _json_object(response: requests.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)
