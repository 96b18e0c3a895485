"""Stores found runs, and splits a stored run that is really many."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wattline.analysis.clocks.moments import Moment
from wattline.data_loaders.choices import Choices
from wattline.store.documents import new_id
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.file_names import check_count
from wattline.store.folders.found import FoundRun, find_runs, without_top
from wattline.store.runs.run_store import RunStore, id_for
from wattline.store.runs.stored_run import MAX_NAME_CHARS, PinnedNote, StoredRun


def full_name(top: str, run: FoundRun) -> str:
    name = "/".join(filter(None, (top, run.name))) or "Run"
    return name if len(name) <= MAX_NAME_CHARS else f"{name[:40]}…{name[41 - MAX_NAME_CHARS :]}"


def unused_files(files: Mapping[str, Path], found: Sequence[FoundRun]) -> dict[str, Path]:
    """Return the files that are in none of these runs, such as a picture or a damaged zip."""
    used = {origin for each in found for origin in each.origins.values()}
    return {name: path for name, path in files.items() if name not in used}


def store_runs(
    runs: RunStore, top: str, found: Sequence[FoundRun], unused: Mapping[str, Path], key: str
) -> list[str]:
    """Store each run once, however often this is called with the same key. Returns their ids.

    The files are linked, so a GPU log that serves many runs takes its space once. An `unused`
    file is attached to the run in whose folder it lies, or else to the first.
    """
    for each in found:
        check_count(len(each.files), runs.limits)
    ids = []
    for number, each in enumerate(found):

        def describe(run: StoredRun, each: FoundRun = each) -> None:
            run.name_settings = each.settings
            for file in run.files:
                file.give(each.choices.get(file.path, Choices()))
                if file.path in each.shared:
                    file.shared_as = id_for(f"{key}/{each.origins[file.path]}")

        name, run_key = full_name(top, each), f"{key}:{number}"
        ids.append(runs.create(name, each.files, run_key, link=True, prepare=describe).id)
    by_folder = {Path(each.name): run_id for each, run_id in zip(found, ids, strict=True)}
    attached: dict[str, dict[str, Path]] = {}
    for name, path in unused.items():
        run_id = next(filter(None, map(by_folder.get, Path(name).parents)), ids[0])
        attached.setdefault(run_id, {})[f"other files/{name}"] = path
    for run_id, files in attached.items():
        runs.attach(run_id, files)
    return ids


def split_run(runs: RunStore, run_id: str) -> list[str]:
    """Replace a run by those that its files form. Restoring it takes them away again.

    It happens once, however often and from however many processes it is asked for.
    """
    with runs.edit(run_id, deleted_too=True) as whole:
        if not whole.deleted_at:
            _store_parts(runs, whole)
            whole.deleted_at = time.time()
        elif not whole.split_into:
            raise NotFoundError("This run was deleted.")
    return whole.split_into


def _store_parts(runs: RunStore, whole: StoredRun) -> None:
    if whole.growing:
        raise StoreError("This run still grows. Split it once it has finished.")
    top, files = without_top({file.path: runs.path(whole.id, file) for file in whole.present})
    prefix = f"{top}/" if top else ""
    choices = {file.path.removeprefix(prefix): file.choices for file in whole.present}
    found = find_runs(files, runs.limits, choices, formats=runs.formats.in_use())
    if len(found) < 2:
        raise StoreError("These files form one run, so there is nothing to split.")
    files |= {it.path.removeprefix(prefix): runs.path(whole.id, it) for it in whole.attachments}
    # The parts are named before they are made, so that they are taken back after a crash.
    key = f"split:{new_id()}"
    whole.split_into = [id_for(f"{key}:{number}") for number in range(len(found))]
    runs.save(whole)
    ids = store_runs(runs, whole.name, found, unused_files(files, found), key)
    # Where each file went, by its name in the whole run. A shared one goes to many.
    homes = {
        prefix + origin: part_id
        for part_id, each in zip(ids, found, strict=True)
        for name, origin in each.origins.items()
        if name not in each.shared
    }
    for part_id, each in zip(ids, found, strict=True):
        renamed = {prefix + origin: name for name, origin in each.origins.items()}
        with runs.edit(part_id) as part:
            part.kinds = dict(whole.kinds)
            for old, new in renamed.items():
                before, after = whole.file(old), part.file(new)
                after.choices, after.given = before.choices, before.given
                offset = (before.offset or {}).items()
                after.offset = {renamed[name]: by for name, by in offset if name in renamed} or None
            notes = [note for note in whole.notes if (_home(note, homes) or ids[-1]) == part_id]
            part.notes = [_moved(note, renamed) for note in notes]


def _home(note: PinnedNote, homes: Mapping[str, str]) -> str | None:
    """Return the run that got the file to which a note is most closely tied."""
    times = note.moment.times if note.moment else ()
    return next((homes[it.file] for it in times if it.file in homes), None)


def _moved(note: PinnedNote, renamed: dict[str, str]) -> PinnedNote:
    def moved(moment: Moment | None) -> Moment | None:
        times = moment.times if moment else ()
        kept = tuple(replace(it, file=renamed[it.file]) for it in times if it.file in renamed)
        return moment and Moment(kept)

    return replace(note, moment=moved(note.moment), end_moment=moved(note.end_moment))
