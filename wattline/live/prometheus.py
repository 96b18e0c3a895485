"""Adds what dcgm-exporter measured, from the operator's Prometheus, to a run."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wattline.analysis.timeline import Timeline
from wattline.live.dcgm import METRICS, POWER, ExportedGpu, distinct, gpu_of, tables
from wattline.live.log_range import local_offset_s, log_range
from wattline.live.prometheus_api import PrometheusApi, PrometheusSeries, quoted
from wattline.recorder.gpu_csv import HEADER
from wattline.store.errors import StoreError, TooLargeError
from wattline.store.library import Library

FILE_NAME = "prometheus-gpus.csv"
MAX_DAYS = 31
MAX_SAMPLES = 30_000_000
PAGE_MS = 6 * 3_600_000
MIN_PAGE_MS = 60_000
# Where the scrape has a label of the same name, Prometheus calls the exporter's exported_NAME.
JOB_LABELS = ("hpc_job", "pod", "exported_pod")


@dataclass(frozen=True, order=True)
class ClusterJob:
    label: str
    value: str


@dataclass(frozen=True)
class Inventory:
    gpus: list[ExportedGpu]
    jobs: list[ClusterJob]


def default_range(timeline: Timeline) -> tuple[float, float, str] | None:
    """Returns the training log's first and last time, and what was assumed about its zone."""
    found = log_range(timeline)
    return (found.start_s, found.end_s, found.text) if found else None


class Prometheus:
    """Imports readings into runs. Every failure is a StoreError, and leaves the run as it was."""

    def __init__(self, url: str) -> None:
        self._api = PrometheusApi(url)

    def inventory(self, start_s: float, end_s: float) -> Inventory:
        """Lists the GPUs and jobs that have power readings in a range."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        found = self._api.query(f"count_over_time({POWER}[{end_ms - start_ms}ms])", end_ms)
        everything = [series.labels for series in found]
        jobs = {
            ClusterJob(label, labels[label])
            for labels in everything
            for label in JOB_LABELS
            if labels.get(label) and f"exported_{label}" not in labels
        }
        return Inventory(distinct(filter(None, map(gpu_of, everything))), sorted(jobs))

    def import_into(
        self,
        library: Library,
        run_id: str,
        start_s: float,
        end_s: float,
        uuids: Sequence[str] = (),
        job: tuple[str, str] | None = None,
    ) -> int:
        """Adds one file, and returns how many power readings it has. No choice means every GPU."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        selector = _selector(uuids, job)
        # A log with no zone is read in the zone of this file's stamps.
        log = log_range(library.open(run_id).timeline)
        offset_s = log.utc_offset_s if log else local_offset_s(start_s)
        samples = 0
        with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
            with (path := Path(folder, FILE_NAME)).open("wb") as file:
                file.write(HEADER)
                for table in tables(self._pages(selector, start_ms, end_ms), offset_s):
                    table.to_csv(file, header=False, index=False, lineterminator="\n")
                    samples += int(table["power_w"].count())
            if not samples:
                raise StoreError(
                    "Prometheus has no power readings from dcgm-exporter for that choice and "
                    "range. Check the time zone, and how long Prometheus keeps its data."
                )
            library.runs.add_files(run_id, {FILE_NAME: path})
        return samples

    def _pages(self, selector: str, start_ms: int, end_ms: int) -> Iterator[PrometheusSeries]:
        """Fetches the stored samples. `query_range` would repeat the last one across a hole."""
        page_ms, count = PAGE_MS, 0
        while start_ms <= end_ms:
            last_ms = min(start_ms + page_ms, end_ms)
            try:
                # Prometheus 3 leaves out a range's first instant, and 2 does not.
                found = self._api.query(f"{selector}[{last_ms - start_ms + 1}ms]", last_ms)
            except TooLargeError:
                if (page_ms := (last_ms - start_ms) // 4) < MIN_PAGE_MS:
                    raise
                continue
            for series in found:
                if (kept := series.times_ms >= start_ms).any():
                    count += int(kept.sum())
                    yield PrometheusSeries(
                        series.labels, series.times_ms[kept], series.values[kept]
                    )
            if count > MAX_SAMPLES:
                raise TooLargeError(
                    f"That is over the limit of {MAX_SAMPLES:,} samples. "
                    "Pick fewer GPUs or a shorter range."
                )
            start_ms = last_ms + 1


def _checked_ms(start_s: float, end_s: float) -> tuple[int, int]:
    if not 0 <= start_s < end_s < 1e11:
        raise StoreError("The range must end after it starts, and lie after 1970.")
    if end_s - start_s > MAX_DAYS * 86_400:
        raise TooLargeError(f"The range can be at most {MAX_DAYS} days. Add a longer one in parts.")
    return math.floor(start_s * 1000), math.ceil(end_s * 1000)


def _selector(uuids: Sequence[str], job: tuple[str, str] | None) -> str:
    matchers = [f"__name__=~{quoted('|'.join(METRICS))}"]
    if uuids:
        literals = [re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", uuid) for uuid in uuids]
        matchers.append(f"UUID=~{quoted('|'.join(literals))}")
    if job:
        label, value = job
        if label not in JOB_LABELS or not value:
            raise StoreError(f"A job is a value of one of the labels {', '.join(JOB_LABELS)}.")
        matchers.append(f"{label}={quoted(value)}")
    return "{" + ",".join(matchers) + "}"
