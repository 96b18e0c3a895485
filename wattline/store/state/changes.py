"""Changes to one run or to many that can be undone: moving, tagging, merging, deleting."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wattline.store.documents import UNDO_S, find_document, is_idle, new_id, write_document
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.runs.run_store import ID_PATTERN, RunStore

# By run id, values for fields of StoredRun. "deleted" is True or False.
Values = Mapping[str, dict[str, Any]]


@dataclass(frozen=True)
class Change:
    text: str  # what was done, as a sentence
    undo: Values
    unfinished: Values | None = None  # so that `tidy` completes what a crash cut short


class Changes:
    """Sets fields of runs, and keeps their earlier values for a week, in a file for each change."""

    def __init__(self, folder: Path, runs: RunStore) -> None:
        self._folder, self._runs = folder, runs

    def make(self, text: str, values: Values, undo: Values | None = None) -> str:
        """Change all the runs, or none if a value is refused. Returns the change's id.

        Undoing it sets the fields back, and then sets those in `undo`.
        """
        before: dict[str, dict[str, Any]] = {}
        for run_id, fields in values.items():
            if "deleted" in fields:  # also of a run that cannot be read
                before[run_id] = {"deleted": not fields["deleted"]}
            else:
                replace(run := self._runs.get(run_id, deleted_too=True), **fields).check_labels()
                before[run_id] = {name: getattr(run, name) for name in fields}
        self._folder.mkdir(exist_ok=True)
        change_id = new_id()
        with self._runs.batch_lock:
            change = Change(text, {**before, **(undo or {})}, values)
            write_document(self._folder / change_id, change)
            self._finish(change_id, change)
        return change_id

    def find(self, change_id: str) -> Change | None:
        is_id = ID_PATTERN.fullmatch(change_id)
        return find_document(self._folder / change_id, Change) if is_id else None

    def undo(self, change_id: str) -> None:
        if (change := self.find(change_id)) is None:
            raise NotFoundError("This was undone already, or done over a week ago.")
        with self._runs.batch_lock:
            write_document(self._folder / change_id, replace(change, unfinished=change.undo))
            self._set(change.undo)
            (self._folder / change_id).unlink(missing_ok=True)

    def _finish(self, change_id: str, change: Change) -> None:
        self._set(change.unfinished or {})
        write_document(self._folder / change_id, replace(change, unfinished=None))

    def _set(self, values: Values) -> None:
        for run_id, fields in values.items():
            with suppress(NotFoundError):  # one that is gone for good holds up no other
                if stored := {name: value for name, value in fields.items() if name != "deleted"}:
                    with self._runs.edit(run_id, deleted_too=True) as run:
                        vars(run).update(stored)
                if "deleted" in fields:
                    self._runs.set_deleted(run_id, fields["deleted"])

    def tidy(self) -> None:
        for path in self._folder.glob("*"):
            with suppress(OSError, StoreError), self._runs.batch_lock:
                if is_idle(path, UNDO_S):
                    path.unlink()
                elif (change := self.find(path.name)) and change.unfinished:
                    self._finish(path.name, change)
