"""Applies the rule for runs to a watched folder, and stores what lies beside each run's logs."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from os.path import commonpath

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.formats.config_file import OPTIONS_FILE
from wattline.data_loaders.parser import ReadContext
from wattline.live.watched.mirror import MirroredRun, WatchedCopy
from wattline.live.watched.scanner import FolderEntry
from wattline.live.watched.tracker_files import ScannerWithTrackers
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.file_names import free_name
from wattline.store.folders.classify import LOGS, FileFacts, classify
from wattline.store.folders.laid_out import plan_runs
from wattline.store.folders.rule import PlannedRun
from wattline.store.incoming.folder_import import Answers
from wattline.store.options.folder import FolderOptions
from wattline.store.options.given import ChoicesByGlob
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, RunFile

CopyFinder = Callable[[str], tuple[MirroredRun, WatchedCopy] | None]


class WatchedLayout:
    """Knows which runs the folder's files form now, by the rule of `store/folders`.

    The answer can change as files come. It only places new files: one that is stored stays in its
    run, unless the user gives another layout.
    """

    def __init__(
        self, folder: ScannerWithTrackers, runs: RunStore, by_glob: ChoicesByGlob, answers: Answers
    ) -> None:
        self._folder, self._runs, self.answers = folder, runs, answers
        self.own_project = folder.root.name  # of the runs for which nothing states one
        self._by_glob, self._options = by_glob, FolderOptions((), folder.open)
        self._failed = False  # as for a wattline.yaml whose mapping has not come yet
        self._facts: dict[str, FileFacts] = {}
        # Each file as it was last examined. One that is being written again keeps its `_facts`.
        self._examined: dict[str, tuple[FolderEntry, FileFacts]] = {}
        self.plans: list[PlannedRun] = []
        self.plan_of: dict[str, PlannedRun] = {}
        self.shared: set[str] = set()
        self._unexamined: set[str] = set()
        self._outdated = False

    def choices(self, name: str) -> Choices:
        return self._options.choices(name, self._by_glob)

    def context(self, name: str) -> ReadContext:
        return self._runs.context(name, self.choices(name))

    def layout_of(self, name: str) -> list[str]:
        return list(self._options.layout(name, self.answers.layout or ())[1])

    def project_of(self, name: str) -> str:
        stated = self.answers.project or self._options.project(name)
        project = stated or self._folder.tracked.project(name) or self.own_project
        return (" ".join(project.split()) or DEFAULT_PROJECT)[:MAX_NAME_CHARS]

    def update_options(self, changed: set[str]) -> bool:
        """Read the folder's options again if their files changed. Returns whether they did."""
        ends = (".yaml", ".yml") if self._failed else OPTIONS_FILE
        if not any(it in self._options.files or it.endswith(ends) for it in changed):
            return False
        try:
            names = filter(self._folder.is_file, self._folder.entries)
            self._options, self._failed = FolderOptions(names, self._folder.open), False
        except (OSError, StoreError) as error:  # those that were read before stay
            self._failed = True
            logging.getLogger("wattline").warning("In %s, %s", self._folder.root, error)
        self._outdated = True
        return True

    def note_change(self, name: str) -> bool:
        """Note a new, changed or removed file. Returns True for a new one, or a configuration."""
        facts = self._facts.get(name)
        if not self._folder.is_file(name):
            self._outdated |= self._facts.pop(name, None) is not None
            self._unexamined.discard(name)
        elif facts is None or facts.role == "unknown" or self._examined[name][0].size < 4096:
            self._unexamined.add(name)
        return bool(facts and facts.role == "config") or (
            facts is None and name in self._unexamined
        )

    def update(self, deadline: float) -> bool:
        """Examine the new files. Returns False if time ran out first."""
        while self._unexamined:
            name = self._unexamined.pop()
            facts = classify(self._folder.path(name), self.context(name))
            self._examined[name] = self._folder.entries[name], facts
            facts = self._facts.get(name, facts) if facts.role == "unknown" else facts
            self._outdated |= facts != self._facts.get(name)
            self._facts[name] = facts
            if self._unexamined and time.monotonic() > deadline:
                return False
        if self._outdated:
            layouts = self._options.layouts(self.answers.layout or ())
            self.plans, self._outdated = plan_runs(self._facts, layouts), False
            self.plan_of = {name: plan for plan in self.plans for name in plan.files}
            self.shared = {name for plan in self.plans for name in plan.shared}
        return True

    def facts_now(self, name: str, deadline: float) -> FileFacts | None:
        """Return what a file is as it stands, or None until all new files have been examined."""
        if name not in self._examined or self._examined[name][0] != self._folder.entries[name]:
            self._unexamined.add(name)
        return self._examined[name][1] if self.update(deadline) else None

    def logs_of(self, plan: PlannedRun) -> list[str]:
        return [name for name in plan.files if self._role(name) in LOGS]

    def _role(self, name: str) -> str:
        return self._facts[name].role if name in self._facts else "unknown"

    def complete_runs(self, copy_of: CopyFinder) -> None:
        """Give each stored run its configuration, and the GPU logs that it shares."""
        planned: dict[MirroredRun, list[tuple[PlannedRun, dict[str, MirroredRun]]]] = {}
        for plan in self.plans:
            # A resumed job may have a run of its own from before it showed what it resumes.
            homes = {it: to[0] for it in self.logs_of(plan) or plan.files if (to := copy_of(it))}
            for mirror in dict.fromkeys(homes.values()):
                planned.setdefault(mirror, []).append((plan, homes))
        for mirror, ((plan, homes), *others) in planned.items():
            if others:  # an earlier version merged them, and no one configuration is right
                continue
            try:
                if mirror is next(iter(homes.values())):
                    self._describe(mirror, plan)
                for name in (it for it in plan.files if self._role(it) == "config"):
                    near = {log: len(commonpath([log, name])) for log in homes}
                    if any(homes[it] is mirror for it in homes if near[it] == max(near.values())):
                        self._copy_config(mirror, name)
                for holder, copy in filter(None, map(copy_of, plan.shared)):
                    if holder is not mirror and not (mirror.record.beside or mirror.record.jobs):
                        with suppress(NotFoundError):
                            self._share(mirror, holder, copy)
                    elif holder is mirror:
                        self._mark_shared(mirror, copy)
            except NotFoundError:
                continue  # the user has deleted it
            except (OSError, StoreError) as error:
                logging.getLogger("wattline").warning("Cannot complete %r: %s", plan.name, error)

    def _describe(self, mirror: MirroredRun, plan: PlannedRun) -> None:
        """Keep a run's name, settings and project up to date, but for what the user has changed.

        `resnet/adam.log` is the run `resnet` until `resnet/sgd.log` comes, and then `resnet/adam`.
        """
        record = mirror.record
        related = plan.name.startswith(f"{record.name}/") or record.name.startswith(f"{plan.name}/")
        name = plan.name if related or record.layout != list(plan.layout) else record.name
        now = name or record.name, plan.settings, list(plan.layout), self.project_of(plan.files[0])
        if now != (record.name, record.name_settings, record.layout, record.project):
            name, project, top = now[0], now[-1], self._folder.root.name
            with self._runs.edit(mirror.run_id) as run:
                run.name_settings, run.layout = plan.settings, list(plan.layout)
                run.name = name[:MAX_NAME_CHARS] if run.name == record.name else run.name
                # A run with no project yet is a stream's, or is from before there were projects.
                if run.project in {record.project or it for it in (DEFAULT_PROJECT, top)}:
                    run.project = project
            record.name, record.name_settings, record.layout, record.project = now
            mirror.save()

    def _copy_config(self, mirror: MirroredRun, name: str) -> None:
        configs, mtime_s = mirror.record.configs, self._folder.entries[name].mtime_s
        if name not in configs:
            configs[name] = WatchedCopy(mirror.free_path(name), name, document=True)
        if configs[name].mtime_s != mtime_s:
            with suppress(NotFoundError, FileNotFoundError), self._folder.open(name) as original:
                mirror.replace(configs[name], original)
            configs[name].mtime_s = mtime_s
            mirror.save()

    def _mark_shared(self, mirror: MirroredRun, copy: WatchedCopy) -> None:
        if (file := mirror.file(copy)) and not file.shared_as:
            with self._runs.edit(mirror.run_id) as run:
                run.file(copy.path).shared_as = file.id
                run.file(copy.path).grows_elsewhere = not copy.document

    def _share(self, mirror: MirroredRun, holder: MirroredRun, copy: WatchedCopy) -> None:
        """Link to the one stored copy, so that it takes no more space and grows for all."""
        links, key = mirror.record.links, f"{holder.run_id}/{copy.path}"
        if not (held := holder.file(copy)) or links.get(key, ("", ""))[1] == held.id:
            if held:
                mirror.give(WatchedCopy(links[key][0]), held.choices)
            return
        with self._runs.edit(mirror.run_id) as run:
            taken = [file.path for file in run.files]
            path = links[key][0] if key in links else free_name(copy.path, taken)
            if key not in links:
                run.files.append(RunFile(path))
            linked = holder.lend(held, run.id, file := run.file(path))
            file.shared_as = held.id if linked else f"{held.id} in {run.id}"
            file.grows_elsewhere = linked and not copy.document
        links[key] = path, held.id
        mirror.save()
