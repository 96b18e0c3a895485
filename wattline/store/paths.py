"""The paths given on a command line, read as one run."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from wattline.analysis.timeline import Adjustments, Timeline
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.recorder.files import files_under
from wattline.store.cache import UnsavedEntry
from wattline.store.errors import StoreError, TooLargeError
from wattline.store.finding.advice import many_runs_advice, run_names
from wattline.store.incoming import expand
from wattline.store.run import StoredRun
from wattline.store.runs import RunStore, name_for
from wattline.store.set_option import ChoicesByGlob, merged
from wattline.store.sources import read_source


def name_of(paths: Sequence[Path]) -> str:
    first = paths[0].resolve()
    return (first.name or "Run") if first.is_dir() else name_for([first.name])


@contextmanager
def _hint_at_sweep(paths: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except TooLargeError as error:
        if "files" not in str(error) or len(paths) > 1:
            raise
        hint = "If these are many runs, open them with `wattline runs` or `--logdir`."
        raise TooLargeError(f"{error} {hint}") from None


def files_of(paths: Sequence[Path]) -> dict[str, Path]:
    try:
        files = files_under(paths)
    except FileNotFoundError as error:
        raise StoreError(str(error)) from error
    if not files:
        raise StoreError(f"There are no logs in {', '.join(map(str, paths))}.")
    return files


def choices_by_file(names: Sequence[str], by_glob: ChoicesByGlob) -> dict[str, Choices]:
    values: dict[str, dict[str, Any]] = {name: {} for name in names}
    for glob, chosen in by_glob.items():
        matched = [n for n in names if fnmatch(n, glob) or glob in (n, PurePosixPath(n).name)]
        if not matched:
            raise StoreError(f"No file matches {glob!r}. The files are {', '.join(names[:10])}.")
        for name in matched:
            values[name] = merged(values[name], chosen)
    return {name: Choices.from_json(chosen) for name, chosen in values.items()}


@contextmanager
def read_paths(
    paths: Sequence[Path],
    by_glob: ChoicesByGlob,
    adjustments: Adjustments,
    limits: Limits,
    advise: Callable[[str], object] | None = None,
) -> Iterator[Timeline]:
    """Read files where they lie, and store nothing. `advise` is told if they seem many runs."""
    with tempfile.TemporaryDirectory(prefix="wattline-", ignore_cleanup_errors=True) as folder:
        with _hint_at_sweep(paths):
            files = expand(files_of(paths), Path(folder), limits)
        choices = choices_by_file(list(files), by_glob)
        sources = [
            read_source(
                UnsavedEntry(Path(folder, "t", str(number))),
                path,
                ReadContext(name, choices[name], limits),
            )
            for number, (name, path) in enumerate(files.items())
        ]
        if all(source.error for source in sources):
            raise StoreError("\n".join(f"{source.name}: {source.error}" for source in sources))
        timeline = Timeline(sources, adjustments)
        known = [gpu.id for gpu in timeline.all_gpus]
        if unknown := set(adjustments.gpus or ()) - set(known):
            raise StoreError(f"There is no GPU {min(unknown)}. The ids are: {', '.join(known)}.")
        if advise and (advice := many_runs_advice(paths, lambda: run_names(timeline, files))):
            advise(advice)
        yield timeline


def store_paths(runs: RunStore, paths: Sequence[Path], by_glob: ChoicesByGlob) -> StoredRun:
    """Store copies as a run. The same files, unchanged, give the same run again."""
    files = files_of(paths)
    marks = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in files.values()]
    with _hint_at_sweep(paths):
        run = runs.create(name_of(paths), files, key=f"paths:{sorted(marks)}")
    if by_glob or run.deleted_at:
        with runs.edit(run.id, deleted_too=True) as run:
            run.deleted_at = None
            choices = choices_by_file([file.path for file in run.files], by_glob)
            for file in run.files:
                file.choices = Choices.from_json(
                    merged(file.choices.to_json(), choices[file.path].to_json())
                )
    return run
