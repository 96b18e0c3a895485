"""The paths given on a command line, read as one run."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wattline.analysis.files.option_use import OptionUse, option_use, unused_options
from wattline.analysis.files.source import Source
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.data_loaders.archives import is_archive
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.parser import ReadContext
from wattline.recorder.files import files_under
from wattline.recorder.folder import JOB
from wattline.recorder.job_file import given_name
from wattline.recorder.masking import mask
from wattline.reports.terminal import printable
from wattline.store.cache.tables import UnsavedEntry
from wattline.store.documents import new_id, scratch_folder
from wattline.store.errors import StoreError
from wattline.store.folders.archives import expand
from wattline.store.folders.found import Folder, listed_names, run_names
from wattline.store.incoming.earlier_runs import is_same_log, update_file
from wattline.store.incoming.folder_import import FolderImport
from wattline.store.options.folder import FolderOptions, choices_by_file
from wattline.store.options.given import NO_ANSWERS, Answers, ChoicesByGlob, check_globs, matches
from wattline.store.runs.run_store import RunStore, id_for, name_for
from wattline.store.runs.stored_run import StoredRun
from wattline.store.sources import read_source


def name_of(paths: Sequence[Path]) -> str:
    first = paths[0].resolve()
    given = given_name(next((path for path in paths if path.name == JOB), first / JOB))
    return mask(given or ((first.name or "Run") if first.is_dir() else name_for([first.name])))


def files_of(paths: Sequence[Path]) -> dict[str, Path]:
    if not (files := files_under(paths)):
        raise StoreError(f"There are no logs in {', '.join(map(str, paths))}.")
    return files


def folder_of(paths: Sequence[Path], answers: Answers, scratch: Path) -> Folder:
    """Open paths that may hold many runs. An archive is named after the folder in it."""
    name = name_of(paths)
    folder = Folder(files_of(paths), scratch, answers.limits, name if paths[0].is_dir() else None)
    folder.name = folder.name or name
    check_globs(answers.by_glob, folder.files)
    folder.choices = choices_by_file(folder.files, answers.by_glob, paths)
    return folder


def refuse_unused(by_glob: ChoicesByGlob, uses: Sequence[tuple[str, OptionUse]]) -> None:
    """Raise if an option had no effect on any of the files that it names."""
    check_globs(by_glob, dict(uses))
    for glob, choices in by_glob.items():
        for cause in unused_options(choices, [use for name, use in uses if matches(name, glob)]):
            raise StoreError(cause if glob == "*" else f"{glob}: {cause}")


def uses_of(sources: Iterable[Source]) -> list[tuple[str, OptionUse]]:
    return [(source.name, option_use(source)) for source in sources]


@contextmanager
def read_sources(paths: Sequence[Path], answers: Answers) -> Iterator[dict[Source, Path]]:
    """Read files where they lie, and store nothing."""
    with scratch_folder() as scratch:
        files = expand(files_of(paths), scratch, answers.limits)
        choices, sources = choices_by_file(files, answers.by_glob, paths), {}
        for number, (name, path) in enumerate(files.items()):
            context = ReadContext(name, choices[name], answers.limits)
            sources[read_source(UnsavedEntry(scratch / "t" / str(number)), path, context)] = path
        yield sources


@contextmanager
def read_paths(
    paths: Sequence[Path],
    adjustments: Adjustments,
    answers: Answers = NO_ANSWERS,
    advise: Callable[[str], object] | None = None,
    is_one_of_several: bool = False,
) -> Iterator[Timeline]:
    """Read files and folders as one run, whose timeline can be used until the block ends.

    `advise` gets a sentence if they look like many runs. An option with no effect is refused,
    unless this run `is_one_of_several` and the option may be meant for another.
    """
    with read_sources(paths, answers) as found:
        sources, files = list(found), {source.name: path for source, path in found.items()}
        is_unread, uses = all(source.error for source in sources), uses_of(sources)
        # A table may be unread because the column that was named for it is misspelled.
        if not is_one_of_several and (not is_unread or any(use.columns for _, use in uses)):
            refuse_unused(answers.by_glob, uses)
        if is_unread:
            raise StoreError("\n".join(f"{source.name}: {source.error}" for source in sources))
        timeline = Timeline(sources, adjustments)
        known = [gpu.id for gpu in timeline.all_gpus]
        if unknown := set(adjustments.gpus or ()) - set(known):
            raise StoreError(f"There is no GPU {min(unknown)}. The ids are: {', '.join(known)}.")
        folders = (it for it in paths if it.is_dir() or (it.is_file() and is_archive(it)))
        folder = next(folders, None)
        if advise and folder and len(names := run_names(timeline, files)) > 1:
            path = shlex.quote(str(folder))
            serving = f", or `wattline --logdir {path}` to see them in the browser"
            text = f"{folder} looks like {listed_names(names)}. It is read as one run here. "
            text += f"Use `wattline runs {path}` to list them{serving if folder.is_dir() else ''}."
            advise(printable(text))
        yield timeline


def store_laid_out(runs: RunStore, paths: Sequence[Path], answers: Answers) -> list[str]:
    """Store or update the runs that a layout forms, and return their ids. With none, do nothing."""
    if not (answers.layout or FolderOptions.among(files_of(paths)).layouts(())):
        return []
    with runs.batch_lock, scratch_folder(runs.folder) as scratch:
        folder = folder_of(paths, answers, scratch)
        folder.classify_files(formats=runs.formats.in_use())
        return FolderImport(runs, folder, answers).store(f"paths:{new_id()}", scratch)


def store_paths(
    runs: RunStore, paths: Sequence[Path], answers: Answers, is_one_of_several: bool = False
) -> StoredRun:
    """Store copies as a run. The same files give the same run again, also if they have grown."""
    files, paths_id = files_of(paths), id_for(str(sorted(path.resolve() for path in paths)))
    marks = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in files.values()]
    key = f"paths:{sorted(marks)}"
    stated = FolderOptions.among(files).project(min(files))
    stated = stated or FolderOptions.beside(paths[0]).project("")
    run = None if id_for(key) in runs.ids() else _grown_run(runs, files, paths_id)
    run = run or runs.create(name_of(paths), files, key, project=stated, paths_id=paths_id)
    # What an archive or a tracker's store held lies only in the run.
    stored = {file.path: files.get(file.path) or runs.path(run.id, file) for file in run.files}
    check_globs({} if is_one_of_several else answers.by_glob, stored)
    choices = choices_by_file(stored, answers.by_glob, paths)
    is_labelled = answers.project or answers.tags
    if run.deleted_at or is_labelled or any(it != Choices() for it in choices.values()):
        with runs.edit(run.id, deleted_too=True) as run:
            run.deleted_at, run.project = None, answers.project or run.project
            run.tags += answers.tags
            for file in run.files:
                file.give(choices.get(file.path, Choices()))
    return run


def _grown_run(runs: RunStore, files: dict[str, Path], paths_id: str) -> StoredRun | None:
    """Update and return the run of these PATHs whose files have only grown, if there is one."""
    for run in (it for it in runs.all() if it.paths_id == paths_id and not it.merged):
        with scratch_folder(runs.folder) as scratch, runs.edit(run.id, deleted_too=True) as latest:
            now, sizes = expand(files, scratch, runs.limits), runs.sizes(latest)
            held = [it for it in latest.files if it.path in now and sizes.get(it.path)]
            if held and all(is_same_log(runs.path(run.id, it), now[it.path]) for it in held):
                for path, source in now.items():
                    update_file(runs, latest, path, source)
                return latest
    return None
