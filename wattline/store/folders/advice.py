"""Tells whether files that were read as one run look like many."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from wattline.analysis.files.source import Source
from wattline.analysis.timeline import Timeline
from wattline.data_loaders.archives import is_archive
from wattline.data_loaders.formats.config_file import is_config_name
from wattline.data_loaders.limits import Limits
from wattline.store.folders.contents import content_of, kind_from, kind_of
from wattline.store.folders.job_outputs import with_job_clues
from wattline.store.folders.keys import FileKind
from wattline.store.folders.names import top_folder
from wattline.store.folders.rule import plan_runs

NAMES_SHOWN = 3


def run_names(timeline: Timeline, paths: Mapping[str, Path]) -> list[str]:
    """Return the names of the runs that a timeline's files form, with no more parsing."""
    top = top_folder(source.name for source in timeline.sources)

    def kind(source: Source) -> FileKind:
        if is_config_name(source.name) or "tfevents" in source.name:
            return kind_of(source.name, paths[source.name], Limits())
        content = content_of(source.parsed, source.name)
        is_results = content and content.points == 1 and source.name.endswith(".json")
        found = kind_from(None if is_results else content)
        return with_job_clues(found, source.name, paths[source.name])

    kinds = {source.name.removeprefix(f"{top}/"): kind(source) for source in timeline.sources}
    return [plan.name or top or "the folder's own" for plan in plan_runs(kinds)]


def listed_names(names: Sequence[str]) -> str:
    """Return words such as "18 runs: a, b, c and 15 more"."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"{len(names):,} runs: {', '.join(names[:NAMES_SHOWN])}{more}"


def many_runs_advice(paths: Sequence[Path], find_names: Callable[[], list[str]]) -> str | None:
    """Return what a command says if the folder or archive that it reads as one run holds many."""
    folder = next((p for p in paths if p.is_dir() or (p.is_file() and is_archive(p))), None)
    if folder is None or len(names := find_names()) < 2:
        return None
    path = shlex.quote(str(folder))
    serving = f", or `wattline --logdir {path}` to see them in the browser"
    text = (
        f"{folder} looks like {listed_names(names)}. It is read as one run here. "
        f"Use `wattline runs {path}` to list them{serving if folder.is_dir() else ''}."
    )
    return "".join(char if char.isprintable() else "?" for char in text)
