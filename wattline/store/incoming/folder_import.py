"""Stores a folder's runs in their project. A folder that comes again updates the runs it gave."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from wattline.data_loaders.choices import Choices
from wattline.recorder.masking import mask_path
from wattline.store.documents import new_id
from wattline.store.file_names import check_count
from wattline.store.folders.found import Folder, FoundRun
from wattline.store.incoming.earlier_runs import EarlierRun, earlier_runs, update_file, update_files
from wattline.store.options.given import merged
from wattline.store.options.layout import Layout
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.run_store import RunStore, id_for
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, RunFile, StoredRun


@dataclass(frozen=True)
class Answers:
    """What the user has said about a folder. Where that is nothing, an earlier answer holds."""

    layout: Layout | None = None
    project: str = ""
    interval_s: float | None = None  # between the readings of GPU logs that have no times
    tags: tuple[str, ...] = ()


class FolderImport:
    """What storing a folder would do. The page shows this, and then calls `store`."""

    def __init__(
        self, runs: RunStore, folder: Folder, answers: Answers, afresh: bool = False
    ) -> None:
        """With `afresh`, every run is new whatever has been stored."""
        self._runs, self.folder, self._answers = runs, folder, answers
        stored = sorted(placed_runs(runs), key=lambda run: -run.created_at)
        earlier = (
            [] if afresh else earlier_runs(runs, stored, folder.name, folder.files, folder.role)
        )
        kin = [it.run for it in earlier if not it.run.deleted_at]
        intervals_s = [file.choices.interval_s for run in kin for file in run.files]
        self.interval_s = answers.interval_s or next(filter(None, intervals_s), None)
        name = answers.project or folder.name
        kin = kin or [run for run in stored if run.project == name and not run.deleted_at]
        layout = answers.layout
        if layout is None and not folder.options.layouts(()):
            layout = next((tuple(run.layout) for run in kin if run.layout), ())
            layout = layout if layout and folder.find_runs(layout)[0] else ()
        self.found, self.left_out = folder.find_runs(layout or ())
        self.layout = folder.options.layouts(layout or ()).get("", ())
        self.updates: dict[str, EarlierRun] = {}  # by the name of the run that was found
        self.replaced: list[StoredRun] = []  # their logs are now other runs', or left out
        self._homes: dict[str | None, Counter[str]] = defaultdict(Counter)  # by stated project
        self._merged = [it for it in earlier if it.run.merged_from]
        self._match([it for it in earlier if not it.run.merged_from])
        # Another folder of this name has a project. This one gets its own unless the user says.
        self.new_project, taken = "", {run.project for run in stored if not run.deleted_at}
        if not (self.updates or answers.project or all(run.project for run in self.found)):
            numbered = (f"{name} ({number})" for number in range(2, len(taken) + 3))
            self.new_project = next(it for it in numbered if it not in taken) * (name in taken)

    def _match(self, earlier: list[EarlierRun]) -> None:
        own = {n: r for r in self.found for inner, n in r.origins.items() if inner not in r.shared}
        for each in earlier:
            run, heirs = each.run, [own[name] for name in each.logs if name in own]
            if run.origin is None and not run.folder and len({heir.name for heir in heirs}) != 1:
                continue  # the user kept the whole folder as one run
            heir = next((it for it in heirs if it.name == run.origin), heirs[0] if heirs else None)
            if heir and heir.name not in self.updates:
                self.updates[heir.name] = each
                if run.origin is not None or run.project != DEFAULT_PROJECT:
                    self._homes[heir.project][run.project] += 1
            elif not (run.deleted_at or run.merged or run.growing):
                self.replaced.append(run)

    def project_of(self, found: FoundRun) -> str:
        """A new run goes where the folder's others are now, as after their project was renamed."""
        others = [name for name, _ in self._homes[found.project].most_common(1)]
        own = self.folder.name if found.name or len(self.found) > 1 else ""
        names = self._answers.project, *others, found.project, self.new_project, own
        return next(filter(None, names), DEFAULT_PROJECT)[:MAX_NAME_CHARS]

    def name_of(self, origin: str) -> str:
        name = mask_path("/".join(filter(None, (self.folder.name, origin)))) or "Run"
        return name if len(name) <= MAX_NAME_CHARS else f"{name[:40]}…{name[41 - MAX_NAME_CHARS :]}"

    def store(self, key: str, copy_to: Path | None = None) -> list[str]:
        """Store each run once, however often this is called with the same key. Returns their ids.

        The files are linked, so a GPU log that serves many runs takes its space once. One that is
        left out is attached to the run in whose folder it lies, or else to the first. Files that
        are the user's own are copied first, into `copy_to`, and those left out are not kept.
        """
        self.folder.require_runs(self.found, self.layout)
        for found in self.found:
            check_count(len(found.files), self._runs.limits)
        linkable = cache(lambda it: shutil.copyfile(it, copy_to / new_id()) if copy_to else it)
        ids = {}
        for found in self.found:
            if earlier := self.updates.get(found.name):
                ids[Path(found.name)] = earlier.run.id
                if not earlier.run.growing:
                    self._update(earlier, found, key, linkable)
                continue
            files = {name: linkable(path) for name, path in found.files.items()}
            name, describe = self.name_of(found.name), partial(self._describe, found, key)
            run_key, project = f"{key}:{found.name}", self.project_of(found)
            run = self._runs.create(name, files, run_key, True, prepare=describe, project=project)
            ids[Path(found.name)] = run.id
        for merged_run, names, _, _ in self._merged:
            with self._runs.edit(merged_run.id, deleted_too=True) as run:
                for path, name in names.items():
                    was_shared = (file := run.file(path)).shared_as
                    update_file(self._runs, run, file, self.folder.files[name], linkable)
                    file.shared_as = file.shared_as or (was_shared and id_for(f"{key}/{name}"))
        for run in self.replaced:
            with self._runs.edit(run.id, deleted_too=True) as latest:
                latest.folder, latest.origin = "/", ""  # no folder's name, so none finds it again
            self._runs.set_deleted(run.id, True)
        attached: dict[str, dict[str, Path]] = defaultdict(dict)
        for name in () if copy_to else [*self.left_out, *sorted(self.folder.options.files)]:
            run_id = next(filter(None, map(ids.get, Path(name).parents)), next(iter(ids.values())))
            attached[run_id][f"other files/{name}"] = self.folder.files[name]
        for run_id, files in attached.items():
            self._runs.attach(run_id, files)
        return list(ids.values())

    def _update(
        self, earlier: EarlierRun, found: FoundRun, key: str, linkable: Callable[[Path], Path]
    ) -> None:
        with self._runs.edit(earlier.run.id, deleted_too=True) as run:
            # A file that the user added stays, unless the folder's files are grouped anew.
            regrouped = (run.origin, run.layout) != (found.name, list(found.layout))
            others = {
                path for path, it in earlier.names.items() if it not in found.origins.values()
            }
            gone = [it for it in run.files if it.path in others and (regrouped or it.shared_as)]
            run.files = [file for file in run.files if file not in gone]
            # From an earlier release, the origin may be a name that the user gave.
            is_origin = any(it.origin for it in run.files) or found.name.startswith(
                run.origin or ""
            )
            if is_origin and run.name == self.name_of(run.origin or ""):
                run.name = self.name_of(found.name)
            if run.origin is None and run.project == DEFAULT_PROJECT:
                run.project = self.project_of(found)
            files = update_files(self._runs, run, found, earlier.names, linkable)
            self._describe(found, key, run, files)

    def _describe(
        self, found: FoundRun, key: str, run: StoredRun, files: dict[str, RunFile] | None = None
    ) -> None:
        run.folder, run.origin = self.folder.name, found.name
        run.name_settings, run.layout = found.settings, list(found.layout)
        run.tags += self._answers.tags
        for name, file in (files or {file.path: file for file in run.files}).items():
            file.origin = found.origins.get(name)
            file.give(found.choices.get(name, Choices()))
            if name in found.untimed and (self._answers.interval_s or not file.choices.interval_s):
                file.choices = merged(file.choices, Choices(interval_s=self.interval_s))
            shared_as = file.shared_as or id_for(f"{key}/{file.origin}")
            file.shared_as = shared_as if name in found.shared else None
