"""Puts the runs of formats 1 and 2, which had no projects, into those of their folders."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from wattline.store.documents import read_document
from wattline.store.errors import StoreError
from wattline.store.folders.names import settings_in
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import DEFAULT_PROJECT, EXAMPLES_PROJECT, StoredRun

TOGETHER_S = 5.0  # the runs of one drop were stored within this long of one another


def placed_runs(store: RunStore) -> list[StoredRun]:
    """Return every run that can be read, having given a project to each that is `unplaced`.

    A watched folder's state names its runs. A dropped folder's name starts those of its runs, but
    a slash in one run's name alone may be the user's. A run that was renamed still has the same
    files as the runs that were stored with it.
    """
    runs = list(store.all())
    if not any(run.unplaced for run in runs):
        return runs
    watched = {path.stem: path for path in store.folder.parent.glob("state/watch/*/*.json")}
    dropped = [run for run in runs if "/" in run.name and run.id not in watched]
    tops = Counter(_top(run) for run in dropped)
    dropped = [run for run in dropped if tops[_top(run)] > 1 or _states_its_settings(run)]
    tops.update(map(_top, dropped))
    for run in filter(lambda run: run.unplaced, runs):
        folder, origin = "", None
        if run.id in watched:
            folder, origin = _watched_as(watched[run.id])
        elif tops[_top(run)] > 1:  # a run at the folder's top has just the folder's name
            folder, origin = _top(run), run.name.partition("/")[2]
        elif siblings := [other for other in dropped if _stored_together(run, other)]:
            folder = _top(min(siblings, key=lambda it: abs(it.created_at - run.created_at)))
        with suppress(StoreError, OSError), store.edit(run.id, deleted_too=True) as latest:
            if latest.unplaced and latest.project == DEFAULT_PROJECT:
                is_example = folder == "simulated-sweep"
                latest.project = EXAMPLES_PROJECT if is_example else folder or DEFAULT_PROJECT
                latest.origin, latest.folder = origin, None if run.id in watched else folder
            latest.unplaced = False
    return list(store.all())


def _top(run: StoredRun) -> str:
    return run.name.partition("/")[0].strip()


def _states_its_settings(run: StoredRun) -> bool:
    """Whether its name still gives the settings that its folder's name did."""
    return bool(run.name_settings and settings_in(run.name.split("/")[1:]))


def _watched_as(state_file: Path) -> tuple[str, str | None]:
    """Return the folder's name and the run's, from a key such as `watch:/data/sweep:lr-1/`."""
    with suppress(StoreError, OSError):
        state = read_document(state_file, dict[str, object])
        kind, _, rest = str(state.get("key")).partition(":")
        if kind == "watch":
            root = Path(rest[:2] + rest[2:].partition(":")[0])  # it may start with a drive's letter
            return root.name, str(state["name"])
    return "", None


def _stored_together(run: StoredRun, other: StoredRun) -> bool:
    same_files = {it.path for it in run.present} == {it.path for it in other.present}
    alike = same_files or bool(run.name_settings)  # only a folder's runs have such settings
    return alike and not run.streamed and abs(run.created_at - other.created_at) <= TOGETHER_S
