"""Splits a stored run that is really many."""

import time
from collections.abc import Mapping
from pathlib import Path

from wattline.store.documents import new_id, scratch_folder
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.folders.found import Folder
from wattline.store.incoming.folder_import import FolderImport
from wattline.store.options.given import Answers
from wattline.store.runs.run_store import RunStore, id_for
from wattline.store.runs.stored_run import DEFAULT_PROJECT, PinnedNote, StoredRun


def split_run(runs: RunStore, run_id: str) -> list[str]:
    """Replace a run by those that its files form. Restoring it takes them away again.

    It happens once, however often and from however many processes it is asked for.
    """
    with runs.edit(run_id, deleted_too=True) as whole:
        if not whole.deleted_at:
            with scratch_folder(runs.folder) as scratch:
                _store_parts(runs, whole, scratch)
            whole.deleted_at = time.time()
        elif not whole.split_into:
            raise NotFoundError("This run was deleted.")
    return whole.split_into


def _store_parts(runs: RunStore, whole: StoredRun, scratch: Path) -> None:
    if whole.growing:
        raise StoreError("This run still grows. Split it once it has finished.")
    files = {file.path: runs.path(whole.id, file) for file in whole.present}
    folder = Folder(files, scratch, runs.limits)
    prefix, folder.name = f"{folder.name}/" if folder.name else "", whole.name
    folder.choices |= {file.path.removeprefix(prefix): file.choices for file in whole.present}
    folder.classify_files(formats=runs.formats.in_use())
    folder.files |= {it.path: runs.path(whole.id, it) for it in whole.attachments}
    project = "" if whole.project == DEFAULT_PROJECT else whole.project
    parts = FolderImport(runs, folder, Answers(project=project, tags=(*whole.tags,)), afresh=True)
    if len(found := parts.found) < 2:
        raise StoreError("These files form one run, so there is nothing to split.")
    # The parts are named before they are made, so that they are taken back after a crash.
    key = f"split:{new_id()}"
    whole.split_into = [id_for(f"{key}:{each.name}") for each in found]
    runs.save(whole)
    ids = parts.store(key)
    # Where each file went, by its name in the whole run. A shared one goes to many.
    homes = {prefix + name: it for it, run in zip(ids, found, strict=True) for name in run.files}
    for part_id, each in zip(ids, found, strict=True):
        renamed = {prefix + it: name for name, it in each.origins.items() if prefix + it in files}
        with runs.edit(part_id) as part:
            part.kinds, part.user = dict(whole.kinds), part.user or whole.user
            for old, new in renamed.items():
                before, after = whole.file(old), part.file(new)
                after.choices, after.given = before.choices, before.given
                after.offset = before.offset_among(renamed)
            notes = [note for note in whole.notes if (_home(note, homes) or ids[-1]) == part_id]
            part.notes = [note.renamed(renamed) for note in notes]


def _home(note: PinnedNote, homes: Mapping[str, str]) -> str | None:
    """Return the run that got the file to which a note is most closely tied."""
    times = note.moment.times if note.moment else ()
    return next((homes[it.file] for it in times if it.file in homes), None)
