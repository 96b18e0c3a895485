"""Makes one run of several, as when each attempt of a job was stored by itself."""

from collections.abc import Sequence
from dataclasses import replace

from wattline.store.documents import new_id
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import RunFile, StoredRun

FROM_THE_FIRST = ("project", "user", "script", "name_settings", "layout", "one_run", "length")


def merged_run(store: RunStore, parts: Sequence[StoredRun]) -> StoredRun:
    """Store a run with the files, notes and corrections of all these, which stay as they are.

    Give the earliest first: the new run takes its name and project. It is a new run so that a
    link to one part shows none of the others. Each part's files are in a folder of their own.
    """
    first, files = parts[0], dict[str, RunFile]()
    paths, shared, notes, edges = {}, dict[str, str](), [], []
    for number, part in enumerate(parts, 1):
        names = {}
        for file in (own := [*part.present, *part.attachments]):
            name = f"part-{number}/{file.path}"
            # A host's log, which both show, must count once.
            names[file.path] = shared.setdefault(file.shared_as, name) if file.shared_as else name
        for file in own:
            name, offset = names[file.path], file.offset_among(names)
            files[name] = replace(file, path=name, id=new_id(), growing=False, offset=offset)
            paths[name] = store.path(part.id, file)
        notes += [note.renamed(names) for note in part.notes]
        edges.append([edge and edge.renamed(names) for edge in (part.job_start, part.job_end)])

    def describe(run: StoredRun) -> None:
        run.files = [files.get(file.path, file) for file in run.files]
        run.notes, run.job_start, run.job_end = notes, edges[0][0], edges[-1][1]
        run.kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
        if all(part.gpus for part in parts):
            run.gpus = sorted({gpu for part in parts for gpu in part.gpus or ()})
        run.tags, run.kept_whole = [tag for part in parts for tag in part.tags], True
        run.unlisted = True  # until the parts are hidden, lest a crash leave both to be counted

    read = {name: path for name, path in paths.items() if not files[name].attached}
    kept = {field: getattr(first, field) for field in FROM_THE_FIRST}
    whole = store.create(first.name, read, link=True, prepare=describe, **kept)
    store.attach(whole.id, {name: path for name, path in paths.items() if name not in read})
    return store.get(whole.id)
