"""Stores the host's jobs for good, with each month's usage and the runs that were made of them.

It is one SQLite file, which the server's processes and `wattline usage` share.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wattline.analysis.job.status import RunStatus, State
from wattline.live.jobs.processes import JobOrigin
from wattline.recorder.gpu_csv import HOST_PARTS
from wattline.recorder.notifier import EVERY_MESSAGE
from wattline.store.documents import json_adapter
from wattline.store.errors import StoreError

FILE_NAME = "jobs.sqlite"
SIMULATED_SUFFIX = "+simulated"
LOCK_WAIT_S = 30.0
_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY, ended_at REAL, document BLOB, run TEXT);
CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs (ended_at);
CREATE TABLE IF NOT EXISTS usage (
    month TEXT, gpu INTEGER, holder TEXT, user TEXT,
    seconds REAL, metered_s REAL, energy_j REAL, estimated_j REAL, idle_s REAL,
    PRIMARY KEY (month, gpu, holder, user)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS links (
    job TEXT, run TEXT, gpu_path TEXT, job_path TEXT, watched INTEGER, since_s REAL,
    until_s REAL, done INTEGER, PRIMARY KEY (job, run));
CREATE INDEX IF NOT EXISTS links_by_done ON links (done);
"""

Holder = Literal["job", "unknown", "unused"]  # "unknown": the processes could not be seen


@dataclass
class HostJob:
    """One job on this host's GPUs, as far as it has been seen. Times are seconds since 1970."""

    id: str
    origin: JobOrigin
    started_at: float  # when it was first seen on a GPU
    seen_at: float  # when it was last seen on one
    ended_at: float | None = None
    exit_code: int | None = None
    pids: list[int] = field(default_factory=list)  # those last seen on a GPU
    gpus: list[int] = field(default_factory=list)
    uuids: list[str] = field(default_factory=list)  # of those GPUs
    shared_gpus: list[int] = field(default_factory=list)  # its energy on these is an estimate
    mig_gpus: list[int] = field(default_factory=list)
    shared_host: bool = False  # another job ran beside it, on any GPU
    energy_j: float | None = None
    busy_at: float = 0.0  # when one of its GPUs was last not idle
    run: str | None = None  # its recording, or else its watched log's run, or one that was made
    recording: str | None = None  # the run that its recorder has on this server

    @property
    def announced(self) -> tuple[str, ...]:
        """The messages about it that its recorder or its recording sends."""
        return (EVERY_MESSAGE,) if self.recording else self.origin.announced

    @property
    def status(self) -> RunStatus:
        if self.ended_at is None:
            return RunStatus("running")
        state: State = "failed" if self.exit_code else "finished"
        return RunStatus("unknown" if self.exit_code is None else state, self.exit_code, ended=True)

    @property
    def title(self) -> str:
        """Names the job without its arguments, which may hold secrets."""
        return f"{self.origin.program} ({self.origin.user or 'unknown user'})"


class UsageKey(NamedTuple):
    """Who had which GPU in which month. Only a job has a user."""

    month: str  # YYYY-MM, in the server's zone
    gpu: int
    holder: Holder
    user: str = ""


@dataclass
class UsageTotals:
    """What one holder had of one GPU in one month. Jobs that share a GPU divide its seconds."""

    seconds: float = 0.0
    metered_s: float = 0.0  # the part with power readings
    energy_j: float = 0.0
    estimated_j: float = 0.0  # the part that is a share of a GPU
    idle_s: float = 0.0

    def add(self, other: "UsageTotals") -> None:
        for name, amount in vars(other).items():
            vars(self)[name] += amount


class JobLink(NamedTuple):
    """Says which files of which run get a job's readings and its start and end."""

    job: str  # empty for the Live page's recording
    run: str
    gpu_path: str
    job_path: str
    watched: bool  # the run is that of a log which the job writes
    since_s: float | None = None  # these two bound the run's part of a job that writes several
    until_s: float | None = None


class JobRecord:
    """The jobs, the usage and the links of one host.

    Any process may read it and add links. Only the one that samples calls `save`.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME

    def save(self, jobs: Iterable[HostJob], usage: Mapping[UsageKey, UsageTotals]) -> None:
        """Stores the jobs as they are now and adds the usage, so that the two always agree."""
        with self._transaction(write=True) as connection:
            connection.executemany(
                "INSERT INTO jobs VALUES (?, ?, ?, NULL) ON CONFLICT (id) DO UPDATE"
                " SET ended_at = excluded.ended_at, document = excluded.document",
                [(job.id, job.ended_at, json_adapter(HostJob).dump_json(job)) for job in jobs],
            )
            connection.executemany(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (month, gpu, holder, user) DO UPDATE SET"
                " seconds = seconds + ?5, metered_s = metered_s + ?6, energy_j = energy_j + ?7,"
                " estimated_j = estimated_j + ?8, idle_s = idle_s + ?9",
                [(*key, *astuple(totals)) for key, totals in usage.items()],
            )

    def get(self, job_id: str) -> HostJob | None:
        return next(iter(self._jobs("id = ?", job_id)), None)

    def running(self) -> list[HostJob]:
        return sorted(self._jobs("ended_at IS NULL"), key=lambda job: -job.started_at)

    def ended(self, limit: int, offset: int = 0) -> list[HostJob]:
        """Returns the jobs that ended last, newest first."""
        order = "ORDER BY ended_at DESC LIMIT ? OFFSET ?"
        return self._jobs(f"ended_at IS NOT NULL {order}", limit, offset)

    def edges_since(self, time_s: float) -> dict[int, list[float]]:
        """Returns, by GPU index, the start and the last moment of each job since this time."""
        edges: dict[int, list[float]] = defaultdict(list)
        for job in self._jobs("ended_at IS NULL OR ended_at >= ?", time_s):
            for index in [*job.gpus, *HOST_PARTS]:
                edges[index] += [job.started_at, job.seen_at]
        return edges

    def usage(self) -> list[tuple[object, ...]]:
        """Returns a row for each UsageKey: its fields, and then those of its UsageTotals."""
        return self._select("* FROM usage")

    def add_link(self, link: JobLink) -> None:
        with self._transaction(write=True) as connection:
            connection.execute("INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?, ?, 0)", link)
            connection.execute("UPDATE jobs SET run = ? WHERE id = ?", (link.run, link.job))

    def open_links(self) -> list[JobLink]:
        """Returns the links whose runs still have to get readings or an end."""
        return [JobLink(*row[:-1]) for row in self._select("* FROM links WHERE done = 0")]

    def handed_over_at(self, job_id: str) -> float | None:
        """Returns when the job last went on from one run's log to another's."""
        until_s: float | None = self._select("max(until_s) FROM links WHERE job = ?", job_id)[0][0]
        return until_s

    def close_link(self, link: JobLink) -> None:
        with self._transaction(write=True) as connection:
            connection.execute("UPDATE links SET done = 1 WHERE job = ? AND run = ?", link[:2])

    def _jobs(self, condition: str, *values: object) -> list[HostJob]:
        jobs = []
        for document, run_id in self._select(f"document, run FROM jobs WHERE {condition}", *values):
            jobs.append(job := json_adapter(HostJob).validate_json(document))
            job.run = job.recording or run_id
        return jobs

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as connection:
            return connection.execute(f"SELECT {query}", values).fetchall()

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yields a connection whose changes are made whole or not at all.

        The first write creates the file. Until then it reads as empty.
        """
        new = not (self.path.exists() and self.path.stat().st_size)
        target = ":memory:" if new and not write else self.path
        try:
            # The default journal, unlike WAL, also works on a network disk.
            with closing(sqlite3.connect(target, LOCK_WAIT_S)) as connection:
                if new:
                    connection.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
                with connection:
                    yield connection
        except sqlite3.Error as error:
            raise StoreError(
                f"{self.path} cannot be used ({error}). Check its disk. If it is damaged, "
                "restore it from a backup, or move it away to start afresh."
            ) from error
