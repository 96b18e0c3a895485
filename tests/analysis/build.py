"""Sources made from arrays, with no loader involved."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from wattline.analysis.files.source import ParsedTables, Source
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.columns.column import ColumnFolder
from wattline.columns.series import Series, SeriesId
from wattline.data_loaders.mapping.reading import Curve, LineReading, NumberReading, Origin
from wattline.data_loaders.mapping_rules import LineRule
from wattline.data_loaders.names import direction
from wattline.data_loaders.tables import SourceInfo, Tables

T0 = 1_757_900_000.0  # 2025-09-15 01:33:20 UTC


def samples(times_s, gpu="0", **readings):
    return Tables(samples=pd.DataFrame({"time_s": np.asarray(times_s), "gpu": gpu, **readings}))


def intervals(rows, inferred=False):
    """Each row is a name, a start and an end."""
    frame = pd.DataFrame(list(rows), columns=["name", "start_s", "end_s"])
    return Tables(intervals=frame.assign(inferred=inferred))


class Points(NamedTuple):
    """A curve, or a piece of one."""

    id: SeriesId
    values: np.ndarray
    keys: dict


def series(name, values, split="train", per="step", rank=-1, **keys):
    keys.setdefault("line", np.arange(1, len(values) + 1))
    columns = {key: np.full(len(values), each, float) for key, each in keys.items()}
    return Points(SeriesId(name, split, per, rank), np.asarray(values, float), columns)


def source(*tables, name="log", clock="utc", folder=None, growing=False, **info):
    """Each of `tables` is from `samples`, `intervals` or `series`."""
    parsed = ParsedTables(ColumnFolder(folder))
    parsed.info = SourceInfo(info.pop("format", name), clock, **info)
    for each in tables:
        if isinstance(each, Points):
            own = parsed.series.setdefault(each.id, Series(ColumnFolder(folder)))
            own.add(each.values, each.keys)
            parsed.curves[each.id] = _plain_meaning(each.id)
        else:
            parsed.add(each)
    return Source(name, parsed, growing)


def _plain_meaning(identity):
    """What the reader says of a curve whose name and split the file states."""
    name, number = identity.name, NumberReading(0)
    origin = Origin(LineReading(0, None, [number], LineRule(name), status="stated"), number)
    return Curve([origin], name, name, identity.split, identity.per, direction(name))


def run(*tables, **options):
    """A run of one source."""
    return Timeline([source(*tables, **options)])


def together(*sources, **adjustments):
    return Timeline(sources, Adjustments(**adjustments))


def steady(seconds, power_w=100.0, start_s=0.0, gpu="0", **readings):
    """One reading a second."""
    return samples(start_s + np.arange(seconds + 1.0), gpu, power_w=power_w, **readings)
