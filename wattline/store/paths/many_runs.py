"""Reads every run of a folder where it lies, and keeps only each one's headline figures."""

import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from wattline.analysis.files.option_use import OptionUse, option_use
from wattline.analysis.files.source import Source
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary
from wattline.store.cache.tables import TableCache, UnsavedEntry, cache_key
from wattline.store.documents import new_id, scratch_folder
from wattline.store.file_names import check_count
from wattline.store.folders.classify import SMALL_BYTES
from wattline.store.folders.found import Mapper
from wattline.store.folders.rule import FoundRun
from wattline.store.options.given import Answers
from wattline.store.paths.one_run import files_of, folder_of, refuse_unused
from wattline.store.sources import read_source

FEWEST_FILES = 100  # with fewer, starting Python again takes longer than it saves
MAX_PROCESSES = 8  # a login node is shared
FILES_PER_PROCESS = 6  # with fewer, starting one takes longer than it saves


def summarize_folder(
    folder: Path,
    answers: Answers,
    parallel: bool = False,
    progress: Callable[[int, int], object] = lambda _done, _count: None,
    tell: Callable[[list[FoundRun], dict[str, str]], bool] = lambda _runs, _left_out: True,
) -> list[NamedSummary]:
    """Return a summary of each run under a folder or in an archive, or why it has none.

    `tell` gets what `Folder.find_runs` gives, and says whether the runs are to be read.
    """
    with scratch_folder() as scratch:
        files = (opened := folder_of([folder], answers, scratch)).files
        with _processes(len(files) // FILES_PER_PROCESS if parallel else 1) as mapper:
            opened.classify_files(mapper, read=partial(_read_and_keep, scratch))
            runs, left_out = opened.find_runs(answers.layout)
            for run, name in zip(runs, opened.names(runs), strict=True):
                run.name = name
            if not tell(runs, left_out):
                return []
            opened.require_runs(runs, answers.layout)
            summaries: list[NamedSummary] = []
            uses: list[tuple[str, OptionUse]] = []
            own = [{it: (files[it], opened.choices[it]) for it in r.files + r.shared} for r in runs]
            read = mapper(partial(_summary, scratch, answers.limits), runs, own)
            progress(0, len(runs))
            for summary, own_uses in read:
                summaries.append(summary)
                uses += own_uses
                progress(len(summaries), len(runs))
    refuse_unused(answers.by_glob, uses + [(name, OptionUse(set(), [], [])) for name in files])
    return summaries


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _processes(wanted: int) -> Iterator[Mapper]:
    if (count := min(wanted, usable_cores(), MAX_PROCESSES)) < 2:
        yield map
        return
    # A forked process need not import anything again. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(count, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield partial(pool.map, chunksize=1 + wanted // 100)
    finally:
        pool.shutdown(cancel_futures=True)


def _read_and_keep(scratch: Path, path: Path, context: ReadContext) -> Source | None:
    """Keep a small file that is parsed to be classified, so that its run need not parse it again.

    It goes to disk, since another process may read the run, and a sweep may not fit in memory.
    """
    if path.stat().st_size > SMALL_BYTES:
        return None
    key = cache_key(context.path)
    source = read_source(UnsavedEntry(scratch / f"{key}.columns"), path, context)
    (scratch / f"{key}.source").write_bytes(pickle.dumps(source))
    return source


def _summary(
    scratch: Path, limits: Limits, run: FoundRun, files: dict[str, tuple[Path, Choices]]
) -> tuple[NamedSummary, list[tuple[str, OptionUse]]]:
    own = scratch / new_id()  # the first long column makes it

    def source(name: str, origin: str) -> Source:
        (path, choices), key = files[origin], cache_key(origin)
        context = ReadContext(name, choices, limits)
        if (kept := scratch / f"{key}.source").exists():
            return replace(cast(Source, pickle.loads(kept.read_bytes())), name=name)
        if origin not in run.shared:
            return read_source(UnsavedEntry(own / key), path, context)
        # The first run to need it parses it, and the others map the same columns.
        with TableCache(scratch).entry(key) as entry:
            if (known := entry.load()) is not None:  # even if it has grown since
                return Source(name, known.parsed, error=known.error, choices=choices)
            return read_source(entry, path, context)

    try:
        check_count(len(files), limits)
        sources = [source(name, origin) for name, origin in run.origins.items()]
        shared = tuple(name for name, origin in run.origins.items() if origin in run.shared)
        adjustments = Adjustments(
            shared=shared, name_settings=run.settings, laid_out=bool(run.layout)
        )
        uses = [(run.origins[it.name], option_use(it)) for it in sources]
        return NamedSummary(run.name, Summary(Timeline(sources, adjustments))), uses
    except Exception as error:  # one damaged run hides no other
        logging.getLogger("wattline").debug("Cannot read %s", run.name, exc_info=True)
        return NamedSummary(run.name, None, f"The run cannot be read: {error}"), []
    finally:
        shutil.rmtree(own, ignore_errors=True)


def summarize_apart(folder: Path, answers: Answers) -> list[NamedSummary]:
    """Do as `summarize_folder` does on several cores, without forking the caller's process.

    A notebook has threads, which a fork would break, and a script may have no `__main__` guard,
    which spawning needs. So a fresh interpreter runs this module, and starts the readers.
    """
    if sys.executable and usable_cores() > 1 and len(files_of([folder])) >= FEWEST_FILES:
        with scratch_folder() as scratch:
            exchange = scratch / "exchange"
            exchange.write_bytes(pickle.dumps((folder, answers)))  # until the summaries replace it
            command = [sys.executable, "-P", "-m", __name__, str(exchange)]
            same_imports = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            done = subprocess.run(command, env=same_imports, capture_output=True, check=False)
            if not done.returncode:  # else reading it here meets the cause, and raises it
                return cast(list[NamedSummary], pickle.loads(exchange.read_bytes()))
    return summarize_folder(folder, answers)


if __name__ == "__main__":
    root, given = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(pickle.dumps(summarize_folder(root, given, parallel=True)))
