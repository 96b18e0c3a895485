"""Stores a folder's runs in their project. A folder that comes again updates the runs it gave."""

import shutil
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

from wattline.data_loaders.choices import Choices
from wattline.recorder.masking import mask_path
from wattline.store.documents import new_id
from wattline.store.file_names import check_count, free_name
from wattline.store.folders.found import Folder
from wattline.store.folders.rule import FoundRun
from wattline.store.incoming.earlier_runs import EarlierRun, Linkable, earlier_runs, update_file
from wattline.store.options.given import Answers, merged
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.run_store import RunStore, id_for
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, StoredRun


class FolderImport:
    """What storing a folder would do. The page shows this, and then calls `store`."""

    def __init__(
        self, runs: RunStore, folder: Folder, answers: Answers, afresh: bool = False
    ) -> None:
        """With `afresh`, every run is new whatever has been stored."""
        self._runs, self.folder, self._answers = runs, folder, answers
        stored = sorted(placed_runs(runs), key=lambda run: -run.created_at)
        known = [] if afresh else stored
        earlier = earlier_runs(runs, known, folder.name, folder.files, folder.role)
        kin = [it.run for it in earlier if not it.run.deleted_at]
        intervals_s = [file.choices.interval_s for run in kin for file in run.files]
        self.interval_s = answers.interval_s or next(filter(None, intervals_s), None)
        name = answers.project or folder.name
        kin = kin or [run for run in stored if run.project == name and not run.deleted_at]
        layout = answers.layout
        if layout is None and not folder.options.layouts(()):
            layout = next((tuple(run.layout) for run in kin if run.layout), ())
            layout = layout if layout and folder.find_runs(layout)[0] else ()
        self.found, self.left_out = folder.find_runs(layout)
        self.layout = folder.options.layouts(layout).get("", ())
        self.updates: dict[str, EarlierRun] = {}  # by the name of the run that was found
        self.replaced: list[StoredRun] = []  # their logs are now other runs', or left out
        self._homes: dict[str | None, Counter[str]] = defaultdict(Counter)  # by stated project
        self._merged = [it for it in earlier if it.run.merged_from]
        self._match([it for it in earlier if not it.run.merged_from])
        # Another folder of this name has a project. This one gets its own unless the user says.
        self.new_project, taken = "", {run.project for run in stored if not run.deleted_at}
        if not (self.updates or answers.project or all(map(folder.project, self.found))):
            numbered = (f"{name} ({number})" for number in range(2, len(taken) + 3))
            self.new_project = next(it for it in numbered if it not in taken) * (name in taken)

    def _match(self, earlier: list[EarlierRun]) -> None:
        own = {name: run for run in self.found for name in run.files}
        for each in earlier:
            run, heirs = each.run, [own[name] for name in each.logs if name in own]
            if run.origin is None and not run.folder and len({heir.name for heir in heirs}) != 1:
                continue  # the user kept the whole folder as one run
            heir = next((it for it in heirs if it.name == run.origin), heirs[0] if heirs else None)
            if heir and heir.name not in self.updates:
                self.updates[heir.name] = each
                if run.origin is not None or run.project != DEFAULT_PROJECT:
                    self._homes[self.folder.project(heir)][run.project] += 1
            elif not (run.deleted_at or run.merged or run.growing):
                self.replaced.append(run)

    def project_of(self, found: FoundRun) -> str:
        """A new run goes where the folder's others are now, as after their project was renamed."""
        stated = self.folder.project(found)
        others = [name for name, _ in self._homes[stated].most_common(1)]
        own = self.folder.name if found.name or len(self.found) > 1 else ""
        names = self._answers.project, *others, stated, self.new_project, own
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
            check_count(len(found.origins), self._runs.limits)
        linkable = cache(lambda it: shutil.copyfile(it, copy_to / new_id()) if copy_to else it)
        ids = {Path(it.name): self._store_run(it, key, linkable) for it in self.found}
        for earlier in self._merged:
            with self._runs.edit(earlier.run.id, deleted_too=True) as run:
                self._update_files(run, earlier.names, key, linkable)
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

    def _store_run(self, found: FoundRun, key: str, linkable: Linkable) -> str:
        if not (earlier := self.updates.get(found.name)):
            files = {path: linkable(self.folder.files[it]) for path, it in found.origins.items()}
            describe = partial(self._describe, found, found.origins, key)
            name, project = self.name_of(found.name), self.project_of(found)
            run_key = f"{key}:{found.name}"
            return self._runs.create(name, files, run_key, True, describe, project=project).id
        if earlier.run.growing:
            return earlier.run.id
        with self._runs.edit(earlier.run.id, deleted_too=True) as run:
            # A file that the user added stays, unless the folder's files are grouped anew.
            regrouped = (run.origin, run.layout) != (found.name, list(found.layout))
            names = {path: it for path, it in earlier.names.items() if it in found.origins.values()}
            others = earlier.names.keys() - names.keys()
            gone = [it for it in run.files if it.path in others and (regrouped or it.shared_as)]
            run.files = [file for file in run.files if file not in gone]
            for path, name in found.origins.items():
                if name not in names.values():
                    names[free_name(path, names if regrouped else {*names, *others})] = name
            # From an earlier release, the origin may be a name that the user gave.
            origin = run.origin or ""
            is_origin = any(it.origin for it in run.files) or found.name.startswith(origin)
            if is_origin and run.name == self.name_of(origin):
                run.name = self.name_of(found.name)
            if run.origin is None and run.project == DEFAULT_PROJECT:
                run.project = self.project_of(found)
            self._update_files(run, names, key, linkable)
            self._describe(found, names, key, run)
        return run.id

    def _update_files(
        self, run: StoredRun, names: dict[str, str], key: str, linkable: Linkable
    ) -> None:
        """`names` has the files' names in the folder, by their paths in the run."""
        for path, name in names.items():
            if update_file(self._runs, run, path, self.folder.files[name], linkable):
                run.file(path).shared_as = run.file(path).shared_as and id_for(f"{key}/{name}")

    def _describe(self, found: FoundRun, names: dict[str, str], key: str, run: StoredRun) -> None:
        run.folder, run.origin = self.folder.name, found.name
        run.name_settings, run.layout = found.settings, list(found.layout)
        run.tags += self._answers.tags
        for file in (it for it in run.files if it.path in names):
            name = file.origin = names[file.path]
            file.give(self.folder.choices[name])
            if name in found.untimed and (self._answers.interval_s or not file.choices.interval_s):
                file.choices = merged(file.choices, Choices(interval_s=self.interval_s))
            shared_as = file.shared_as or id_for(f"{key}/{name}")
            file.shared_as = shared_as if name in found.shared else None
