"""Sources made from arrays, with no loader involved."""

import numpy as np
import pandas as pd

from wattline.analysis.files.source import ParsedTables, Source
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.columns.column import ColumnFolder
from wattline.data_loaders.tables import SourceInfo, Tables

T0 = 1_757_900_000.0  # 2025-09-15 01:33:20 UTC


def samples(times_s, gpu="0", **readings):
    return Tables(samples=pd.DataFrame({"time_s": np.asarray(times_s), "gpu": gpu, **readings}))


def intervals(rows, inferred=False):
    """Each row is a name, a start and an end."""
    frame = pd.DataFrame(list(rows), columns=["name", "start_s", "end_s"])
    return Tables(intervals=frame.assign(inferred=inferred))


def series(name, values, split="train", per="step", rank=-1, **keys):
    columns = {"name": name, "split": split, "per": per, "rank": rank, "value": np.asarray(values)}
    keys.setdefault("line", np.arange(1, len(values) + 1))
    return Tables(metrics=pd.DataFrame(columns | keys))


def source(*tables, name="log", clock="utc", folder=None, growing=False, **info):
    parsed = ParsedTables(ColumnFolder(folder))
    parsed.info = SourceInfo(info.pop("format", name), clock, **info)
    for each in tables:
        parsed.add(each)
    return Source(name, parsed, growing)


def run(*tables, **options):
    """A run of one source."""
    return Timeline([source(*tables, **options)])


def together(*sources, **adjustments):
    return Timeline(sources, Adjustments(**adjustments))


def steady(seconds, power_w=100.0, start_s=0.0, gpu="0", **readings):
    """One reading a second."""
    return samples(start_s + np.arange(seconds + 1.0), gpu, power_w=power_w, **readings)
