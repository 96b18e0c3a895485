"""Adds what dcgm-exporter measured, from the operator's Prometheus, to a run."""

import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wattline.live.prometheus.api import PrometheusApi, PrometheusSeries, quoted
from wattline.live.prometheus.dcgm import (
    METRICS,
    POWER_METRICS,
    ExportedGpu,
    distinct,
    gpu_of,
    tables,
)
from wattline.live.prometheus.log_range import log_range
from wattline.live.readings.tables import as_csv
from wattline.recorder.gpu_csv import HEADER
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


@dataclass(frozen=True, order=True)
class ClusterJob:
    """A Slurm job or a pod, as a label of dcgm-exporter's series names it."""

    label: str
    value: str
    namespace_label: str = ""  # pods of one name are different jobs in different namespaces
    namespace: str = ""

    @property
    def name(self) -> str:
        if self.label == "hpc_job":
            return f"Job {self.value}"
        return f"Pod {self.namespace}/{self.value}" if self.namespace else f"Pod {self.value}"


@dataclass(frozen=True)
class ListedJob:
    job: ClusterJob
    start_s: float  # these two are rounded outwards to LIST_STEP_MS
    end_s: float
    gpu_count: int


@dataclass(frozen=True)
class Inventory:
    gpus: list[ExportedGpu]
    jobs: list[ClusterJob]
    caveat: str | None = None


class Prometheus:
    """Imports readings into runs. Every failure is a StoreError, and leaves the run as it was."""

    def __init__(self, url: str) -> None:
        self._api = PrometheusApi(url)

    def inventory(self, start_s: float, end_s: float) -> Inventory:
        """Lists the GPUs and jobs that have power readings in a range."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        warnings: set[str] = set()
        found = self._api.query(_power_samples(end_ms - start_ms), end_ms, warnings)
        everything = [series.labels for series in found]
        jobs = {job for labels in everything for job in _jobs_of(labels)}
        gpus = distinct(filter(None, map(gpu_of, everything)))
        return Inventory(gpus, sorted(jobs), _caveat(warnings))

    def list_jobs(self, start_s: float, end_s: float) -> tuple[list[ListedJob], str | None]:
        """Returns the jobs that ran in a range, newest first, and any warning about that list."""
        start_ms, end_ms = _checked_ms(start_s, end_s)
        end_ms += -end_ms % LIST_STEP_MS
        labels = ",".join(["UUID", *JOB_LABELS, *NAMESPACE_LABELS])
        # Counting each step's samples, unlike sampling at each step, misses no short job.
        present = f"count by ({labels}) ({_power_samples(LIST_STEP_MS)})"
        warnings: set[str] = set()
        query = f"({present})[{end_ms - start_ms}ms:{LIST_STEP_MS}ms]"
        by_job = defaultdict(list)
        for series in self._api.query(query, end_ms, warnings):
            for job in _jobs_of(series.labels):
                by_job[job].append(series)
        jobs = [
            ListedJob(
                job,
                (min(int(each.times_ms[0]) for each in own) - LIST_STEP_MS) / 1000,
                max(int(each.times_ms[-1]) for each in own) / 1000,
                len({each.labels.get("UUID") for each in own}),
            )
            for job, own in sorted(by_job.items())
        ]
        return sorted(jobs, key=lambda listed: -listed.end_s), _caveat(warnings)

    def import_into(
        self,
        library: Library,
        run_id: str,
        start_s: float,
        end_s: float,
        uuids: Sequence[str] = (),
        job: Sequence[str] | None = None,
    ) -> int:
        """Adds one file, and returns how many power readings it has. No choice means every GPU.

        `job` holds the fields of a ClusterJob.
        """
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
                for table in tables(self._pages(selector, start_ms, end_ms, warnings)):
                    file.write(as_csv(table, offset_s))
                    samples += int(table["power_w"].count())
            if not samples:
                raise StoreError(
                    "Prometheus has no power readings from dcgm-exporter for that choice and "
                    "range. Check the time zone, and how long Prometheus keeps its data. "
                    f"{_caveat(warnings) or ''}".rstrip()
                )
            library.runs.add_files(run_id, {FILE_NAME: path}, key := new_id())
        if caveat := _caveat(warnings):
            with library.runs.edit(run_id) as run:
                next(f for f in run.files if f.id == id_for(f"{key}/{FILE_NAME}")).caveat = caveat
        return samples

    def _pages(
        self, selector: str, start_ms: int, end_ms: int, warnings: set[str]
    ) -> Iterator[PrometheusSeries]:
        """Fetches the stored samples. `query_range` would repeat the last one across a hole."""
        page_ms, count = PAGE_MS, 0
        while start_ms <= end_ms:
            last_ms = min(start_ms + page_ms, end_ms)
            try:
                # Prometheus 3 leaves out a range's first instant, and 2 does not.
                found = self._api.query(
                    f"{selector}[{last_ms - start_ms + 1}ms]", last_ms, warnings
                )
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


def _power_samples(range_ms: int) -> str:
    """Returns a query for the number of each series' power readings, under either name."""
    return " or ".join(f"count_over_time({name}[{range_ms}ms])" for name in POWER_METRICS)


def _jobs_of(labels: Mapping[str, str]) -> Iterator[ClusterJob]:
    namespace = next(((name, labels[name]) for name in NAMESPACE_LABELS if labels.get(name)), ())
    for label in JOB_LABELS:
        if labels.get(label) and f"exported_{label}" not in labels:
            yield ClusterJob(label, labels[label], *(() if label == "hpc_job" else namespace))


def _caveat(warnings: set[str]) -> str | None:
    said = "; ".join(sorted(warnings)[:3])
    return f"Prometheus warned that its answer may be incomplete: {said}." if said else None


def _checked_ms(start_s: float, end_s: float) -> tuple[int, int]:
    if not 0 <= start_s < end_s < 1e11:
        raise StoreError("The range must end after it starts, and lie after 1970.")
    if end_s - start_s > MAX_DAYS * 86_400:
        raise TooLargeError(f"The range can be at most {MAX_DAYS} days. Add a longer one in parts.")
    return math.floor(start_s * 1000), math.ceil(end_s * 1000)


def _selector(uuids: Sequence[str], job: Sequence[str] | None) -> str:
    matchers = [f"__name__=~{quoted('|'.join(METRICS))}"]
    if uuids:
        literals = [re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", uuid) for uuid in uuids]
        matchers.append(f"UUID=~{quoted('|'.join(literals))}")
    if job:
        label, value, namespace_label, namespace = (*job, "", "", "")[:4]
        if label not in JOB_LABELS or not value or namespace_label not in ("", *NAMESPACE_LABELS):
            raise StoreError(f"A job is a value of one of the labels {', '.join(JOB_LABELS)}.")
        matchers.append(f"{label}={quoted(value)}")
        if namespace_label:
            matchers.append(f"{namespace_label}={quoted(namespace)}")
    return "{" + ",".join(matchers) + "}"
