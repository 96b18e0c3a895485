"""Makes one run of several, as when each attempt of a job was stored by itself."""

from collections.abc import Sequence
from dataclasses import replace

from wattline.store.documents import new_id
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import RunFile, StoredRun


def merged_run(store: RunStore, parts: Sequence[StoredRun]) -> StoredRun:
    """Store a run with the files, notes and corrections of all these, which stay as they are.

    Give the earliest first: the new run takes its name and project. It is a new run so that a
    link to one part shows none of the others. Each part's files are in a folder of their own.
    """
    first, files = parts[0], dict[str, RunFile]()
    paths, shared, notes, edges = {}, dict[str, str](), [], []
    for number, part in enumerate(parts, 1):
        names = {}
        for file in part.present:
            name = f"part-{number}/{file.path}"
            # A host's log, which both show, must count once.
            names[file.path] = shared.setdefault(file.shared_as, name) if file.shared_as else name
        for file in part.present:
            offset = {names[it]: by for it, by in (file.offset or {}).items() if it in names}
            name = names[file.path]
            files[name] = replace(
                file, path=name, id=new_id(), growing=False, offset=offset or None
            )
            paths[name] = store.path(part.id, file)
        notes += [note.renamed(names) for note in part.notes]
        edges.append([edge and edge.renamed(names) for edge in (part.job_start, part.job_end)])

    def describe(run: StoredRun) -> None:
        run.files = [files.get(file.path, file) for file in run.files]
        run.notes, run.job_start, run.job_end = notes, edges[0][0], edges[-1][1]
        run.kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
        if all(part.gpus for part in parts):
            run.gpus = sorted({gpu for part in parts for gpu in part.gpus or ()})
        run.name_settings, run.one_run, run.kept_whole = first.name_settings, first.one_run, True
        run.tags = [tag for part in parts for tag in part.tags]
        run.project, run.user, run.script = first.project, first.user, first.script
        run.unlisted = True  # until the parts are hidden, lest a crash leave both to be counted

    return store.create(first.name, paths, link=True, prepare=describe)
