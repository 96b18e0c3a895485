"""Keeps the sum over a run's GPUs in the cache, so that it is added up only once."""

from wattline.analysis.summed import extend_sum, pace_setter
from wattline.columns.curve import Curve, LinearScale
from wattline.columns.readings import Readings
from wattline.store.cache import TableCache, cache_key
from wattline.store.library import OpenedRun


def summed_curve(tables: TableCache, opened: OpenedRun, quantity: str) -> Curve | None:
    """None if the GPUs that count were never read at the same time."""
    gpus = [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]
    files = [(file.id, file.choices) for file in opened.run.present]
    places = [(gpu.id, [part.placement.scale for part in gpu.parts]) for gpu in gpus]
    key = cache_key("sum", files, places, quantity, pace_setter(gpus, quantity).id)
    with tables.entry(key) as entry:
        revision, total = entry.load() or (None, None)
        if revision != opened.revision:
            if total is None:
                entry.clear()
                total = Readings(entry.column_folder)
            entry.report(0)
            extend_sum(total, gpus, quantity)
            entry.save((opened.revision, total))
    assert isinstance(total, Readings)
    return (
        Curve(total.track, total.times_s, LinearScale(), breaks=total.holes) if len(total) else None
    )
