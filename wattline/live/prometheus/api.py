"""Sends instant queries to the Prometheus server that the operator named."""

import json
import os
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import requests

from wattline.recorder.masking import mask
from wattline.store.errors import StoreError, TooLargeError

CONNECT_S = 5.0
ANSWER_S = 60.0
MAX_REPLY_BYTES = 64 * 2**20

# What follows the server's name in a message: by the HTTP status, and by the error of requests.
_STATUSES = {
    range(300, 400): "sent a redirect, which is not followed. Give --prometheus the final URL",
    (401, 403): "denied access. Put a user and password in the --prometheus URL",
    range(500, 600): "failed. Try again later",
}
_FAILURES: dict[type[OSError], str] = {
    requests.ReadTimeout: f"did not answer within {ANSWER_S:g} s.",
    requests.exceptions.SSLError: "is not trusted. Name your own authority in REQUESTS_CA_BUNDLE.",
    requests.exceptions.ChunkedEncodingError: "broke off its reply. Try again.",
}


class PrometheusSeries(NamedTuple):
    labels: dict[str, str]
    values: "pd.Series[float]"  # by time, in ms since 1970


class PrometheusApi:
    """Queries Prometheus. Every failure is a StoreError that leaves out the URL's password."""

    def __init__(self, url: str) -> None:
        with suppress(ValueError):
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if usable and not (parts.query or parts.fragment):
                self._url = url.rstrip("/") + "/api/v1/query"
                self._name = f"Prometheus at {parts.netloc.rpartition('@')[2]}"
                return
        raise StoreError("The Prometheus URL must look like http://HOST:9090.")

    def query(self, expression: str, at_ms: int, warnings: set[str]) -> list[PrometheusSeries]:
        """Returns the matching series. Raises TooLargeError if a smaller query might succeed.

        The reply's warnings, which mean that data may be missing, are added to `warnings`.
        """
        try:
            status, body = self._post({"query": expression, "time": f"{at_ms / 1000:.3f}"})
        except OSError as error:
            failure = _FAILURES.get(type(error), "cannot be reached. Check that it is running.")
            raise StoreError(f"{self._name} {failure}") from None
        with suppress(ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError):
            if (reply := json.loads(body))["status"] != "success":
                reason = _clause(reply["error"])
                error_type = TooLargeError if "too many samples" in reason else StoreError
                raise error_type(f"{self._name} refused the query: {reason}.")
            warnings.update(map(_clause, reply.get("warnings") or ()))
            return [_series(result) for result in reply["data"]["result"]]
        causes = (cause for statuses, cause in _STATUSES.items() if status in statuses)
        cause = next(causes, "did not answer as Prometheus does. Check the --prometheus URL")
        raise StoreError(f"{self._name} {cause} (HTTP {status}).")

    def _post(self, form: dict[str, str]) -> tuple[int, bytearray]:
        deadline, body = time.monotonic() + ANSWER_S, bytearray()
        with requests.Session() as session:
            session.trust_env = False  # no proxy, and no credentials from .netrc
            session.verify, session.stream = os.environ.get("REQUESTS_CA_BUNDLE") or True, True
            timeout = CONNECT_S, ANSWER_S
            with session.post(self._url, form, timeout=timeout, allow_redirects=False) as reply:
                for chunk in reply.iter_content(2**16):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooLargeError(f"{self._name} sent too much. Pick fewer GPUs.")
                    if time.monotonic() > deadline:
                        raise requests.ReadTimeout
        return reply.status_code, body


def _clause(message: object) -> str:
    """Returns a server's message on one line, without its secrets."""
    return mask(" ".join(str(message).split()))[:300].rstrip(".")


def _series(result: dict[str, Any]) -> PrometheusSeries:
    points = result["values"] if "values" in result else [result["value"]]
    times_ms = (np.array([point[0] for point in points], np.float64) * 1000).round()
    values = np.array([float(point[1]) for point in points])
    labels = {key: str(value) for key, value in result["metric"].items()}
    return PrometheusSeries(labels, pd.Series(values, times_ms.astype(np.int64)))
