"""Adds what dcgm-exporter measured, from the operator's Prometheus, to a run."""

import json
import math
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import requests

from wattline.live.prometheus import dcgm
from wattline.live.prometheus.dcgm import ExportedGpu, PrometheusSeries
from wattline.live.prometheus.log_range import log_range
from wattline.live.readings.thinning import as_csv
from wattline.recorder.gpu_csv import HEADER
from wattline.recorder.masking import mask
from wattline.store.documents import new_id
from wattline.store.errors import StoreError, TooLargeError
from wattline.store.library import Library
from wattline.store.runs.run_store import id_for

FILE_NAME = "prometheus-gpus.csv"
MAX_DAYS = 31
MAX_SAMPLES = 30_000_000
PAGE_MS = 6 * 3_600_000
MIN_PAGE_MS = 60_000
# Where the scrape has a label of the same name, Prometheus calls the exporter's exported_NAME.
JOB_LABELS = ("hpc_job", "pod", "exported_pod")
NAMESPACE_LABELS = ("exported_namespace", "namespace")
LIST_STEP_MS = 600_000
# Jobs are listed this far around a range, for a job's set-up and a log whose zone was misjudged.
LIST_MARGIN_MS = 86_400_000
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

JobLabels = Sequence[tuple[str, str]]
"""The label that names a Slurm job or a pod, and then that of a pod's namespace, with values."""


class ClusterJob(NamedTuple):
    labels: JobLabels
    start_s: float  # these two are rounded outwards to LIST_STEP_MS
    end_s: float
    gpu_count: int

    @property
    def name(self) -> str:
        kind = "Job" if self.labels[0][0] == "hpc_job" else "Pod"
        return f"{kind} {'/'.join(value for _, value in reversed(self.labels))}"


class Prometheus:
    """Imports readings into runs.

    Every failure is a StoreError that leaves out the URL's password, and the run as it was.
    Where a method takes `warnings`, it adds Prometheus's own to them. `caveat` words those.
    """

    def __init__(self, url: str) -> None:
        with suppress(ValueError):
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if usable and not (parts.query or parts.fragment):
                self._url = url.rstrip("/") + "/api/v1/query"
                self._name = f"Prometheus at {parts.netloc.rpartition('@')[2]}"
                return
        raise StoreError("The Prometheus URL must look like http://HOST:9090.")

    def gpus(self, start_s: float, end_s: float, warnings: set[str]) -> list[ExportedGpu]:
        """Lists the GPUs that have power readings in a range."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        return dcgm.gpus_in(self.query(_power_samples(end_ms - start_ms), end_ms, warnings))

    def jobs(self, start_s: float, end_s: float, warnings: set[str]) -> list[ClusterJob]:
        """Lists the jobs that ran within a day of a range, newest first."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        end_ms += LIST_MARGIN_MS + -end_ms % LIST_STEP_MS
        names = ",".join(["UUID", *JOB_LABELS, *NAMESPACE_LABELS])
        # Counting each step's samples, unlike sampling at each step, misses no short job.
        present = f"count by ({names}) ({_power_samples(LIST_STEP_MS)})"
        query = f"({present})[{end_ms - start_ms + LIST_MARGIN_MS}ms:{LIST_STEP_MS}ms]"
        by_job = defaultdict(list)
        for labels, counts in self.query(query, end_ms, warnings):
            for job in _jobs_of(labels):
                by_job[job].append((labels.get("UUID"), counts.index[0], counts.index[-1]))
        jobs = []
        for job, own in sorted(by_job.items()):
            uuids, firsts_ms, lasts_ms = zip(*own, strict=True)
            span_s = (min(firsts_ms) - LIST_STEP_MS) / 1000, max(lasts_ms) / 1000
            jobs.append(ClusterJob(job, *span_s, len(set(uuids))))
        return sorted(jobs, key=lambda job: -job.end_s)

    def import_into(
        self,
        library: Library,
        run_id: str,
        start_s: float,
        end_s: float,
        uuids: Sequence[str] = (),
        job: JobLabels = (),
    ) -> int:
        """Adds one file, and returns how many power readings it has. No choice means every GPU."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        selector = _selector(uuids, job)
        # A log with no zone is read in the zone of this file's stamps.
        log = log_range(library.open(run_id).timeline)
        offset_s = log.utc_offset_s if log else time.localtime(start_s).tm_gmtoff
        samples = 0
        warnings: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
            with (path := Path(folder, FILE_NAME)).open("wb") as file:
                file.write(HEADER)
                for table in dcgm.tables(self._pages(selector, start_ms, end_ms, warnings)):
                    file.write(as_csv(table, offset_s))
                    samples += int(table["power_w"].count())
            if not samples:
                raise StoreError(
                    "Prometheus has no power readings from dcgm-exporter for that choice and "
                    "range. Check the time zone, and how long Prometheus keeps its data. "
                    f"{self.caveat(warnings)}".rstrip()
                )
            library.runs.add_files(run_id, {FILE_NAME: path}, key := new_id())
        if warnings:
            with library.runs.edit(run_id) as run:
                (added,) = (it for it in run.files if it.id == id_for(f"{key}/{FILE_NAME}"))
                added.caveat = self.caveat(warnings)
        return samples

    def caveat(self, warnings: set[str]) -> str:
        said = "; ".join(sorted(warnings)[:3])
        return f"Prometheus warned that its answer may be incomplete: {said}." if said else ""

    def _pages(
        self, selector: str, start_ms: int, end_ms: int, warnings: set[str]
    ) -> Iterator[PrometheusSeries]:
        """Fetches the stored samples. `query_range` would repeat the last one across a hole."""
        page_ms, count = PAGE_MS, 0
        while start_ms <= end_ms:
            last_ms = min(start_ms + page_ms, end_ms)
            try:
                # Prometheus 3 leaves out a range's first instant. Version 2 repeats a sample.
                found = self.query(f"{selector}[{last_ms - start_ms + 1}ms]", last_ms, warnings)
            except TooLargeError:
                if (page_ms := (last_ms - start_ms) // 4) < MIN_PAGE_MS:
                    raise
                continue
            if (count := count + sum(len(series.values) for series in found)) > MAX_SAMPLES:
                limit = f"That is over the limit of {MAX_SAMPLES:,} samples."
                raise TooLargeError(f"{limit} Pick fewer GPUs or a shorter range.")
            yield from found
            start_ms = last_ms + 1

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


def _power_samples(range_ms: int) -> str:
    """Returns a query for the number of each series' power readings, under either name."""
    return " or ".join(f"count_over_time({name}[{range_ms}ms])" for name in dcgm.POWER_METRICS)


def _jobs_of(labels: dict[str, str]) -> Iterator[tuple[tuple[str, str], ...]]:
    """Pods of one name are different jobs in different namespaces."""
    namespace = [(name, labels[name]) for name in NAMESPACE_LABELS if labels.get(name)][:1]
    for name in JOB_LABELS:
        if labels.get(name) and f"exported_{name}" not in labels:
            yield (name, labels[name]), *([] if name == "hpc_job" else namespace)


def _checked_ms(start_s: float, end_s: float) -> tuple[int, int]:
    if not 0 <= start_s < end_s < 1e11:
        raise StoreError("The range must end after it starts, and lie after 1970.")
    if end_s - start_s > MAX_DAYS * 86_400:
        raise TooLargeError(f"The range can be at most {MAX_DAYS} days. Add a longer one in parts.")
    return math.floor(start_s * 1000), math.ceil(end_s * 1000)


def _selector(uuids: Sequence[str], job: JobLabels) -> str:
    if not all(name in JOB_LABELS + NAMESPACE_LABELS and value for name, value in job):
        raise StoreError(f"A job is a value of one of the labels {', '.join(JOB_LABELS)}.")
    literals = [re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", uuid) for uuid in uuids]
    matchers = [("__name__=~", "|".join(dcgm.METRICS)), ("UUID=~", "|".join(literals) or ".+")]
    matchers += [(f"{name}=", value) for name, value in job]
    return "{" + ",".join(test + _quoted(text) for test, text in matchers) + "}"


def _quoted(text: str) -> str:
    """Returns a PromQL string literal. Its escapes are Go's, which include JSON's."""
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
