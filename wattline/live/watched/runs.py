"""Keeps a watched folder's stored runs in step with the runs that its files form.

The grouping can change as files come, but it only places new ones. A log that is stored stays in
its run, unless the user gives another layout.
"""

import logging
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import islice
from os.path import commonpath
from typing import Any

from wattline.live.watched.folder import WatchedFolder
from wattline.live.watched.mirror import Followed, MirroredRun, MirrorState, WatchedCopy
from wattline.recorder.folder import FILES, GPU, JOB, MARKERS, numbered
from wattline.recorder.job_file import read_header
from wattline.store.documents import read_document
from wattline.store.errors import DamagedError, NotFoundError, StoreError
from wattline.store.file_names import checked_path
from wattline.store.folders.names import outside_checkpoint, stem_of, unrotated
from wattline.store.folders.rule import FoundRun
from wattline.store.incoming.earlier_runs import earlier_runs
from wattline.store.incoming.streams import Streams
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.run_store import id_for
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS

SIBLINGS = 9  # a new run goes to the project that most of this many before it are in


class WatchedRuns:
    """The stored runs of one watched folder."""

    def __init__(self, folder: WatchedFolder) -> None:
        self._folder, self._runs, self._streams = folder, folder.runs, Streams(folder.runs)
        self.mirrors: dict[str, MirroredRun] = {}  # by run id
        self._homes: dict[str, MirroredRun] = {}  # of each log, by its name before any rotation
        self._damaged: set[str] = set()
        for path in sorted(folder.state_folder.glob("*.json")):
            try:
                mirror = MirroredRun(folder, path.stem, read_document(path, MirrorState))
            except DamagedError as error:
                logging.getLogger("wattline").warning("A run is no longer watched: %s", error)
                self._damaged.add(path.stem)
                continue
            if mirror.recover():
                self.mirrors[mirror.run_id] = mirror
                self._homes |= {unrotated(copy.origin): mirror for copy in mirror.record.copies}
        known = self.mirrors.keys() | self._damaged
        stored = [it for it in placed_runs(self._runs) if it.id not in known and not it.streamed]
        self._dropped = [it for it in stored if it.folder is not None and not it.merged_from]

    def take_over_dropped_runs(self) -> None:
        """Have the logs of the runs that were dropped from this folder go on in those runs."""
        folder, stored, self._dropped = self._folder, self._dropped, []
        if not stored:
            return
        files = {name: folder.path(name) for name in filter(folder.is_file, folder.entries)}
        for it in earlier_runs(self._runs, stored, folder.root.name, files, folder.role):
            if not any(map(self._home_of, it.logs)):
                mirror = self._mirror(it.run.id, it.run.origin or "", "")
                mirror.record.layout = it.run.layout
                mirror.record.project = self._project(it.logs[0])
                for path, name in it.names.items():
                    mirror.record.configs[name] = WatchedCopy(path, name, document=True, begun=True)
                self._homes |= dict.fromkeys(map(unrotated, it.logs), mirror)

    def place(self, name: str) -> MirroredRun | None:
        """Return the run that a new log joins or begins, or None if a layout leaves it out."""
        if mirror := self._home_of(name) or self._planned_run(checked_path(name)):
            self._homes[unrotated(outside_checkpoint(name))] = mirror
        return mirror

    def has_logs(self, plan: FoundRun) -> bool:
        return any(home.record.copies for home in map(self._home_of, plan.files) if home)

    def _home_of(self, name: str) -> MirroredRun | None:
        family = unrotated(name)
        mirror = self._homes.get(family) or self._homes.get(outside_checkpoint(family))
        return None if mirror and mirror.record.retired else mirror

    def _planned_run(self, name: str) -> MirroredRun | None:
        """A GPU log that many runs share gets an unlisted run of its own."""
        folder = self._folder
        if (plan := folder.plan_of.get(name)) is None:
            is_left_out = folder.layout_of(name) and name not in folder.shared
            return None if is_left_out else self._begin(f"shared:{name}", name, "", name)
        if streamed := next(filter(None, map(self.streamed, plan.files)), None):
            return streamed[0]
        if mirror := self._nearest(plan, name):
            return mirror
        if plan.name:
            label = f"{plan.name}/" if plan.name == plan.folder else plan.name
            return self._begin(label, plan.name, plan.folder, name)
        is_recording = folder.is_file(MARKERS) or folder.is_file(GPU)
        if is_recording or "tfevents" in name or "/" in outside_checkpoint(name):
            return self._begin("", folder.root.name or "Run", "", name)
        return self._begin(stem_of(name), stem_of(name), "", name)

    def _nearest(self, plan: FoundRun, name: str) -> MirroredRun | None:
        """Return the run of the stored log that lies nearest to a file of this plan.

        A resumed job may have a run of its own from before it showed whose checkpoint it took.
        """
        logs = self._folder.logs_of(plan) or plan.files
        for log in sorted(logs, key=lambda it: -len(commonpath([it, name]))):
            if mirror := self._home_of(log):
                with suppress(NotFoundError):
                    if not plan.name and stem_of(log) != stem_of(name):
                        self._runs.get(mirror.run_id)  # a new log does not join a deleted run
                    return mirror
        return None

    def streamed(self, name: str) -> Followed | None:
        """Return where a recorder's file belongs, if that recorder also streams to a server.

        The place is the same file of the same run that the stream appends to. So the recording is
        one run, whichever of the two comes first or breaks off.
        """
        folder, _, base = name.rpartition("/")
        number = next(map(int, re.findall(r"-([0-9]{1,6})\.", base)), 1)
        plain = next((each for each in FILES if numbered(each, number) == base), None)
        job_file = name.removesuffix(base) + numbered(JOB, number)
        if not (plain and self._folder.is_file(job_file)):
            return None
        identity, is_streamed = read_header(self._folder.path(job_file)) or (None, False)
        # What an earlier version made a run of its own stays there.
        earlier = home.record.copies if (home := self._home_of(job_file)) else []
        is_apart = any(it.source == job_file and not it.streamed for it in earlier)
        if not (identity and is_streamed) or is_apart:
            return None
        run_name = (folder or self._folder.root.name or "Run")[:MAX_NAME_CHARS]
        if identity.job:
            run, number = self._streams.join(identity, run_name)
        else:
            run, number = self._streams.begin(identity.id, run_name), 1
        mirror = self._homes[name] = self._mirror(run.id, run_name, folder)
        return mirror, WatchedCopy(numbered(plain, number), name, gpus=plain == GPU, streamed=True)

    def _begin(self, label: str, name: str, folder: str, log: str) -> MirroredRun:
        """Return the run with this label. A new one is stored, with the project of its `log`."""
        key = f"watch:{self._folder.root}:{label}"
        if known := self.mirrors.get(id_for(key)):
            return self._begin(f"{label}+", name, folder, log) if known.record.retired else known
        project, unlisted = self._project(log), label.startswith("shared:")
        labels: dict[str, Any] = {"tags": list(self._folder.answers.tags), "origin": name}
        labels |= {"project": self._where_now(project), "unlisted": unlisted}
        self._runs.create(name[:MAX_NAME_CHARS], {}, key, **labels)
        record = (mirror := self._mirror(id_for(key), name, folder)).record
        record.layout, record.project = self._folder.layout_of(log), project
        record.unlisted = unlisted
        return mirror

    def _mirror(self, run_id: str, name: str, folder: str) -> MirroredRun:
        if run_id in self._damaged:
            raise NotFoundError("What was copied into this run is not known.")
        record = MirrorState(name, folder, purges_are_noted=True)
        return self.mirrors.setdefault(run_id, MirroredRun(self._folder, run_id, record))

    def _project(self, log: str) -> str:
        project = self._folder.stated_project(log) or self._own_project
        return (" ".join(project.split()) or DEFAULT_PROJECT)[:MAX_NAME_CHARS]

    @cached_property
    def _own_project(self) -> str:
        """`runs`, or else `vision/runs` and so on, since many people's folders are called alike."""
        parts, used = self._folder.root.parts, {it.record.project for it in self.mirrors.values()}
        others = () if self.mirrors else self._runs.all()
        taken = {run.project for run in others if run.origin and not run.deleted_at}
        names = ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
        return min(names, key=lambda name: (name not in used, name in taken))

    def _where_now(self, project: str) -> str:
        """Return what has become of a project, which the user may have renamed."""
        siblings = (it for it in reversed(self.mirrors.values()) if it.record.project == project)
        projects: Counter[str] = Counter({project: 0})
        for mirror in islice(siblings, SIBLINGS):
            with suppress(StoreError):
                projects[self._runs.get(mirror.run_id).project] += 1
        return projects.most_common(1)[0][0]

    def update(self) -> list[str]:
        """Bring each run in step with its plan. Return the logs that now need another run."""
        freed, plan_of = [], self._folder.plan_of
        for mirror in self.mirrors.values():
            copies = mirror.record.copies or mirror.record.configs.values()
            names = [copy.source or copy.origin for copy in copies]
            plans = list({plan_of[it].name: plan_of[it] for it in names if it in plan_of}.values())
            try:
                if self._is_outdated(mirror, plans):
                    freed += mirror.retire()
                elif len(plans) == 1:  # else an earlier version merged them
                    self._complete(mirror, plans[0])
            except NotFoundError:
                continue  # the user has deleted it
            except (OSError, StoreError) as error:
                logging.getLogger("wattline").warning("Cannot complete %r: %s", names[0], error)
        return freed

    def _is_outdated(self, mirror: MirroredRun, plans: list[FoundRun]) -> bool:
        """Whether a new layout groups a run's logs otherwise, or its store can now be read."""
        folder, record = self._folder, mirror.record
        if not (names := list(mirror.followed())):
            return not (record.copies or folder.tracked.hidden.isdisjoint(record.configs))
        if record.layout == folder.layout_of(names[0]) or record.copies[0].streamed:
            return False
        if not plans:
            return not record.unlisted
        logs, lost_shared = folder.logs_of(plans[0]), record.links and not plans[0].shared
        has_others = any(self._home_of(log) not in (None, mirror) for log in logs)
        return bool(lost_shared or has_others or set(names) - set(logs))

    def _complete(self, mirror: MirroredRun, plan: FoundRun) -> None:
        """Give a run its name, settings, configuration and the GPU logs that it shares."""
        if self._nearest(plan, plan.files[0]) is mirror:
            mirror.describe(plan, self._project(plan.files[0]))
        for name in plan.files:
            if self._folder.role(name) == "config" and self._nearest(plan, name) is mirror:
                with suppress(NotFoundError, FileNotFoundError):
                    mirror.keep_whole(name)
        for name in plan.shared:
            if (holder := self._home_of(name)) and (copy := holder.followed().get(name)):
                with suppress(NotFoundError):
                    mirror.share(holder, copy)
