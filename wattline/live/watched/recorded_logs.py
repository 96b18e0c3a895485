"""Shows a recorded job's own logs in its recording, so that the job is one run and not two.

`wattline record -- python train.py` may be streamed here while `train.py` also writes a log into
a watched folder. The watcher copies that log into a run as usual. Once the log is known to be
the job's, the copy is linked into the recording, and the watched run is no longer listed. All of
this is undone if the log turns out to be more than that one job's.

A log is the job's if the recorder saw it open. The recorder cannot see one that is opened anew for
each line, or that Slurm's daemon writes. Such a log is the job's if it repeats the job's output.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath

from wattline.live.jobs.job_runs import SAME_MOMENT_S, KnownRecording, Recordings
from wattline.live.watched.mirror import MirroredRun, WatchedCopy
from wattline.recorder.folder import is_output_log
from wattline.store.errors import StoreError
from wattline.store.file_names import free_name
from wattline.store.runs.run_store import RunStore

FOLDER = "watched"  # in the recording, apart from the files that its recorder may yet send
LOG_BYTES, OUTPUT_BYTES = 2**14, 2**19  # the beginnings that are compared
MIN_SAME_LINES = 3
_STAMP = re.compile(rb"\d{4}-\d\d-\d\d|\d\d?:\d\d:\d\d(?:[.,]\d{3,6}\b)?(?:[+-]\d\d:\d\d)?")
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")


class RecordedLogs:
    def __init__(self, runs: RunStore) -> None:
        self._runs, self._recordings = runs, Recordings(runs)
        self._linked: dict[MirroredRun, object] = {}  # what each one's links were last made from
        self._compared: dict[object, bool] = {}  # kept until the log or the job file grows

    def update(self, mirrors: Collection[MirroredRun]) -> None:
        """Brings the links of a folder's watched runs up to date."""
        writers = self._writers(mirrors) if mirrors else {}
        # A recording that writes the logs of several runs is a sweep, whose trials stay runs.
        counts = Counter(it for found in writers.values() for it in {each.run_id for each in found})
        for mirror, recordings in writers.items():
            owners = _owners(mirror, [it for it in recordings if counts[it.run_id] == 1])
            with suppress(StoreError, OSError):  # as for a watched run that was deleted
                if owners or mirror.record.lent:
                    state = owners, self._runs.stamp(mirror.run_id)
                    if state != self._linked.get(mirror):
                        self._link(mirror, owners)
                        self._linked[mirror] = state

    def _writers(self, mirrors: Collection[MirroredRun]) -> dict[MirroredRun, list[KnownRecording]]:
        """Returns for each watched run the recordings that write a log of it."""
        by_file = defaultdict(list)
        for mirror in mirrors:
            for copy in mirror.record.copies:
                by_file[PurePosixPath(copy.origin).name, copy.inode].append((mirror, copy))
        writers: dict[MirroredRun, list[KnownRecording]] = {mirror: [] for mirror in mirrors}
        for recording in (recordings := self._recordings.all()):
            for mirror, copy in (each for file in recording.files for each in by_file[file]):
                if recording.was_running(copy.found_at) and mirror.run_id != recording.run_id:
                    writers[mirror].append(recording)
        # The other runs' logs are compared with the output of the jobs that ran when they began.
        recorded = {recording.run_id for recording in recordings}
        others = [it for it, found in writers.items() if not (found or it.run_id in recorded)]
        logs = [(mirror, it) for mirror in others for it in mirror.record.copies if it.training]
        logs.sort(key=(found_at := lambda log: log[1].found_at))
        known, self._compared = self._compared, {}
        for recording in recordings:
            span_s = recording.start_s - SAME_MOMENT_S, recording.end_s + SAME_MOMENT_S
            for mirror, copy in logs[slice(*(bisect(logs, it, key=found_at) for it in span_s))]:
                key = mirror, copy.path, copy.mtime_s, recording, recording.offset
                repeats = known[key] if key in known else _repeats(mirror, copy, recording.run_id)
                self._compared[key] = repeats
                if repeats:
                    writers[mirror].append(recording)
        return writers

    def _link(self, mirror: MirroredRun, owners: set[tuple[str, str]]) -> None:
        """Makes the links that `owners` names, each a run and a path, and removes the others."""
        record, before = mirror.record, mirror.record.lent
        for run_id, path, there in before:
            if (run_id, path) not in owners:
                with suppress(StoreError), self._runs.edit(run_id, deleted_too=True) as run:
                    run.files = [file for file in run.files if file.path != there]
        known = {(run_id, path): there for run_id, path, there in before}
        held = {file.path: file for file in self._runs.get(mirror.run_id).present}
        record.lent = [link for link in before if link[:2] in owners]
        shown = set()
        for run_id, path in sorted(each for each in owners if each[1] in held):
            with self._runs.edit(run_id) as run:
                if not (there := known.get((run_id, path), "")):
                    there = free_name(f"{FOLDER}/{path}", (file.path for file in run.files))
                    record.lent.append((run_id, path, there))
                # It is not there if the user has removed it for good.
                if self._runs.was_purged(run_id, there) or mirror.lend(held[path], run, there):
                    shown.add(path)
                for link in (it for it in run.present if it.path == there):
                    link.growing, link.caveat = held[path].growing, held[path].caveat
        unlisted = shown.issuperset(copy.path for copy in record.copies)
        if self._runs.get(mirror.run_id).unlisted != unlisted:
            with self._runs.edit(mirror.run_id) as run:
                run.unlisted = unlisted
        mirror.save()


def _repeats(mirror: MirroredRun, copy: WatchedCopy, recording_id: str) -> bool:
    """Says whether a recorded job printed the figures of most of a log's first lines."""
    with suppress(StoreError, OSError):
        logged, printed = _figures(mirror.head(copy, LOG_BYTES)), set()
        for file in (it for it in mirror.runs.get(recording_id).present if is_output_log(it.path)):
            with mirror.runs.path(recording_id, file).open("rb") as output:
                printed |= _figures(output.read(OUTPUT_BYTES))
        return len(logged & printed) >= max(MIN_SAME_LINES, len(logged) / 2)
    return False


def _figures(text: bytes) -> set[tuple[bytes, ...]]:
    """Returns the numbers of each line, such as a step and its loss, if they can tell jobs apart.

    So "10:00:01 step 5: loss 0.1234" and the table's row "5,0.1234" are the same line.
    """
    lines = (tuple(_NUMBER.findall(line)) for line in _STAMP.sub(b"", text).splitlines())
    return {numbers for numbers in lines if len(numbers) > 1 and b"." in b"".join(numbers)}


def _owners(mirror: MirroredRun, recordings: list[KnownRecording]) -> set[tuple[str, str]]:
    """Returns the files of a watched run that belong in a recording, each with that one's run.

    A log belongs there if it was begun and last written while the recorded job ran. Its
    configuration goes with it.
    """
    owners = set()
    for copy in () if mirror.record.unlisted else mirror.record.copies:
        began, wrote = (
            {each.run_id for each in recordings if each.was_running(time_s)}
            for time_s in (copy.found_at, copy.mtime_s or copy.found_at)
        )
        if len(runs := began & wrote) == 1:
            run_id = runs.pop()
            owners |= {(run_id, each.path) for each in [copy, *mirror.record.configs.values()]}
    return owners
