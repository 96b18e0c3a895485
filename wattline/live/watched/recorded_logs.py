"""Shows a recorded job's own logs in its recording, so that the job is one run and not two.

`wattline record -- python train.py` may be streamed here while `train.py` also writes a log into
a watched folder. The watcher copies that log into a run as usual. Once the log is known to be
the job's, the copy is linked into the recording, and the watched run is no longer listed. All of
this is undone if the log turns out to be more than that one job's.

A log is the job's if the recorder saw it open. One that is opened anew for each line, or that
Slurm's daemon writes, stays a run of its own.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath

from wattline.live.jobs.recordings import KnownRecording, Recordings
from wattline.live.watched.mirror import MirroredRun
from wattline.store.errors import StoreError
from wattline.store.file_names import free_name
from wattline.store.runs.run_store import RunStore

FOLDER = "watched"  # in the recording, apart from the files that its recorder may yet send


class RecordedLogs:
    def __init__(self, runs: RunStore) -> None:
        self._runs, self._recordings = runs, Recordings(runs)
        self._linked: dict[MirroredRun, object] = {}  # what each one's links were last made from

    def update(self, mirrors: Collection[MirroredRun]) -> None:
        """Brings the links of a folder's watched runs up to date."""
        for mirror, recordings in self._writers(mirrors).items() if mirrors else ():
            owners = _owners(mirror, recordings)
            with suppress(StoreError, OSError):  # as for a watched run that was deleted
                if owners or mirror.record.lent:
                    state = owners, self._runs.stamp(mirror.run_id)
                    if state != self._linked.get(mirror):
                        self._link(mirror, owners)
                        self._linked[mirror] = state

    def _writers(self, mirrors: Collection[MirroredRun]) -> dict[MirroredRun, list[KnownRecording]]:
        """Returns for each watched run the recordings that write a log of it, and of no other.

        A recording that writes the logs of several is a sweep, whose trials stay runs.
        """
        by_file = defaultdict(list)
        for mirror in mirrors:
            for copy in mirror.record.copies:
                by_file[PurePosixPath(copy.origin).name, copy.inode].append((mirror, copy))
        writers: dict[MirroredRun, list[KnownRecording]] = {mirror: [] for mirror in mirrors}
        written: dict[str, set[MirroredRun]] = defaultdict(set)  # by the recording's run
        for recording in self._recordings.all():
            for mirror, copy in (each for file in recording.files for each in by_file[file]):
                if recording.was_running(copy.found_at) and mirror.run_id != recording.run_id:
                    written[recording.run_id].add(mirror)
                    writers[mirror].append(recording)
        return {
            m: [r for r in found if len(written[r.run_id]) == 1] for m, found in writers.items()
        }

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
