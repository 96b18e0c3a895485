"""Keeps the sum over a run's GPUs in the cache, so that it is added up only once."""

from wattline.analysis.gpus.summed import SummedReadings
from wattline.columns.curve import Curve
from wattline.store.cache import TableCache, cache_key
from wattline.store.library import OpenedRun


def summed_curve(tables: TableCache, opened: OpenedRun, quantity: str) -> Curve | None:
    """The sum over the GPUs that count; None if they were never read at the same time."""
    gpus = [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]
    with tables.entry(cache_key("sum", opened.run.id, [gpu.id for gpu in gpus], quantity)) as entry:
        revision, total = entry.load() or (None, None)
        if revision != opened.revision:
            if total is None:
                entry.clear()
                total = SummedReadings(entry.column_folder)
            entry.record_progress(0)
            total.update(gpus, quantity)
            entry.save((opened.revision, total))
    assert isinstance(total, SummedReadings)
    return total.curve
