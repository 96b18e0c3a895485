"""Lets watching go on in a data folder that was backed up while the server ran.

Such a backup takes `runs/` first, so the watcher's state can name runs and files that it lacks.
"""

from wattline.live.watched.mirror import MirroredRun
from wattline.store.errors import DamagedError, NotFoundError


def recover(mirror: MirroredRun) -> bool:
    """Have what is absent, though nobody deleted it, copied again. False if the whole run is."""
    record, runs = mirror.record, mirror.runs
    if not record.purges_are_noted:
        return True
    try:
        listed = {file.path for file in runs.get(mirror.run_id, deleted_too=True).files}
    except NotFoundError:
        return runs.was_purged(mirror.run_id)
    except DamagedError:
        return True

    def is_known(path: str) -> bool:
        return path in listed or runs.was_purged(mirror.run_id, path)

    record.copies = [copy for copy in record.copies if is_known(copy.path)]
    record.configs = {name: it for name, it in record.configs.items() if is_known(it.path)}
    record.links = {key: link for key, link in record.links.items() if is_known(link[0])}
    for copy in [*record.copies, *record.configs.values()]:
        if copy.path in listed and not (stored := mirror.stored(copy)).exists():
            stored.parent.mkdir(parents=True, exist_ok=True)
            stored.touch()
            copy.mtime_s, copy.stamps = 0.0, None
    return True
