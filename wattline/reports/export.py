"""Exports a run's tables as CSV or Parquet, a batch at a time."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.clocks.links import zone_suffix
from wattline.analysis.gpus.devices import GpuLog
from wattline.analysis.metrics.resume import JoinedSeries
from wattline.analysis.phases.totals import Phase, measure
from wattline.analysis.timeline import Metric, Timeline
from wattline.columns.arrays import Floats, Mask
from wattline.data_loaders.tables import READINGS
from wattline.reports.report import is_unchecked

TABLES = ("samples", "metrics", "phases", "host")
BATCH_ROWS = 2**16
FORMULA_START = re.compile(r"\A(?=\s*[=+@-])")  # of text that a spreadsheet would run

_TEXT, _NUMBER, _FLAG = pa.string(), pa.float64(), pa.bool_()
_COLUMNS = {
    "samples": {"host": _TEXT, "gpu": _TEXT} | dict.fromkeys(READINGS, _NUMBER),
    "host": {"host": _TEXT, "part": _TEXT, "power_w": _NUMBER, "estimated": _FLAG},
    "metrics": dict.fromkeys(("name", "split", "per"), _TEXT)
    | {"rank": pa.int64()}
    | dict.fromkeys(("step", "epoch", "value"), _NUMBER),
    "phases": {"name": _TEXT, "kind": _TEXT, "inferred": _FLAG, "ended": _FLAG}
    | dict.fromkeys(("seconds", "energy_j"), _NUMBER),
}
# How many leading characters of a full time stamp each kind of clock lacks.
_UNKNOWN_CHARS = {"utc": 0, "local": 0, "no_year": 5, "no_date": 11}

# The rows' source, their places on the timeline, and an array or a constant for each column.
_Rows = tuple[Placement, Floats, Mapping[str, Any]]


def export_table(
    timeline: Timeline, table: str, file_format: str, job_only: bool = False
) -> Iterator[bytes]:
    """Streams a table. An unknown table or format raises ValueError before any bytes."""
    if table not in TABLES:
        raise ValueError(f"The table must be one of {', '.join(TABLES)}.")
    if file_format not in ("csv", "parquet"):
        raise ValueError("The format must be csv or parquet.")
    return _stream(timeline, table, file_format == "csv", job_only and timeline.narrowed)


def csv_cell(value: object) -> object:
    """Puts a `'` in front of text that a spreadsheet would run."""
    return FORMULA_START.sub("'", value) if isinstance(value, str) else value


def data_frame(timeline: Timeline, table: str) -> pd.DataFrame:
    """The same rows and columns as the table's Parquet export."""
    batches = _record_batches(timeline, table, as_csv=False)
    frame: pd.DataFrame = pa.Table.from_batches(batches, _schema(timeline, table)).to_pandas()
    return frame


def _stream(timeline: Timeline, table: str, as_csv: bool, job_only: bool) -> Iterator[bytes]:
    file, schema = io.BytesIO(), _schema(timeline, table)
    # Times never repeat, so a dictionary of them would only double the work.
    repeating = [name for name in schema.names if name not in ("elapsed_s", "clock_time")]
    parquet_writer = partial(parquet.ParquetWriter, use_dictionary=repeating)
    with (csv.CSVWriter if as_csv else parquet_writer)(file, schema) as writer:
        for batch in _record_batches(timeline, table, as_csv):
            writer.write_batch(batch.filter(batch["in_job"]) if job_only else batch)
            yield file.getvalue()
            file.truncate(file.seek(0))  # Arrow keeps count of the position itself
    yield file.getvalue()


def _schema(timeline: Timeline, table: str) -> Any:
    caveats = {"simulated": _FLAG}
    if any(source.parsed.estimated_bands for source in timeline.sources):
        caveats["time_estimated"] = _FLAG
    if timeline.narrowed:
        caveats["in_job"] = _FLAG
    if table in ("metrics", "phases") and is_unchecked(timeline):
        caveats["unchecked"] = _FLAG
    place = {"source": _TEXT, "elapsed_s": _NUMBER, "clock_time": _TEXT}
    host = {f"{part}_energy_j": _NUMBER for part in timeline.host.meters if table == "phases"}
    return pa.schema(place | _COLUMNS[table] | host | caveats)


def _record_batches(timeline: Timeline, table: str, as_csv: bool) -> Iterator[Any]:
    schema = _schema(timeline, table)
    rows_of = {"samples": _samples, "metrics": _metrics, "phases": _phases, "host": _host}[table]
    for placement, at, values in rows_of(timeline):
        columns = {**_place(timeline, placement, at), **values}
        if timeline.narrowed:
            columns["in_job"] = _in_job(timeline, placement, at) & values.get("in_job", True)
        arrays = [_array(columns.get(f.name), f.type, len(at), as_csv) for f in schema]
        yield pa.record_batch(arrays, schema)


def _in_job(timeline: Timeline, placement: Placement, at: Floats) -> Mask:
    if timeline.job is None or placement not in timeline.groups[0].placements:
        return np.ones(len(at), bool)
    return _within([(part.start_s, part.end_s) for part in timeline.job.parts], at)


def _within(spans: list[tuple[float, float]], at: Floats) -> Mask:
    edges = (np.reshape(spans, (-1, 2)) + np.array([-1e-6, 1e-6])).ravel()
    return np.asarray(edges.searchsorted(at) % 2 == 1)


def _array(value: Any, data_type: Any, rows: int, as_csv: bool) -> Any:
    if isinstance(value, pa.Array):
        return value
    if isinstance(value, np.ndarray):
        return pa.array(value, data_type, from_pandas=True)  # NaN is missing
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()
        value = csv_cell(value) if as_csv else value
    return pa.repeat(pa.scalar(value, data_type), rows)


def _place(timeline: Timeline, placement: Placement, at: Floats) -> dict[str, Any]:
    columns = {"source": placement.source.name, "simulated": timeline.simulated}
    columns["time_estimated"] = placement.source.parsed.estimated_clock
    reading = placement.source.parsed.reading
    columns["unchecked"] = bool(reading and reading.status == "unchecked")
    # A source that is only stretched over the others has no times, whatever the chart shows.
    if not timeline.timed or placement.mode == "stretch":
        return columns
    has_clock = placement.key == "time_s" and placement.source.parsed.info.clock != "relative"
    clock_source = placement if has_clock or placement.loose else timeline.alignment.placements[0]
    return columns | {"elapsed_s": at.round(6), "clock_time": _clock_text(clock_source, at)}


def _clock_text(clock_source: Placement, at: Floats) -> Any:
    info = clock_source.source.parsed.info
    if info.clock not in _UNKNOWN_CHARS:
        return None
    offset_s = info.utc_offset_s or 0
    micros = np.rint((clock_source.scale.back(at) + offset_s) * 1e6).astype(np.int64)
    text = pa.array(micros, pa.timestamp("us")).cast(_TEXT)
    if info.clock == "utc":
        return pc.binary_join_element_wise(text, zone_suffix(offset_s), "")
    unknown = _UNKNOWN_CHARS[info.clock]
    return pc.utf8_slice_codeunits(text, unknown) if unknown else text


def _batches(end: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + BATCH_ROWS, end)) for first in range(start, end, BATCH_ROWS)]


def _samples(timeline: Timeline) -> Iterator[_Rows]:
    for gpu in timeline.all_gpus:
        for part in gpu.parts:
            starts_s = [readings.times_s[::BATCH_ROWS] for readings in part.readings.values()]
            edges_s = np.append(np.unique(np.concatenate(starts_s)), np.inf)
            for first in range(len(edges_s) - 1):
                times_s, values = _side_by_side(part, edges_s[first : first + 2])
                names = {"host": gpu.host or None, "gpu": gpu.index}
                at = part.placement.scale.forward(times_s)
                held = timeline.job.spans_of(gpu) if timeline.job else [(-np.inf, np.inf)]
                in_job = _within(held, at) & (gpu in timeline.gpus)
                yield part.placement, at, {**names, **values, "in_job": in_job}


def _host(timeline: Timeline) -> Iterator[_Rows]:
    for device in timeline.host.devices:
        names = {"host": device.host or None, "part": device.index.removesuffix(" total")}
        for log in device.parts:
            curve, estimated = log.curve("power_w"), bool(log.placement.parsed.info.host.estimate)
            for rows in _batches(len(curve)):
                values = {**names, "estimated": estimated, "power_w": curve.values[rows]}
                yield log.placement, curve.at(rows), values


def _side_by_side(part: GpuLog, edges_s: Floats) -> tuple[Floats, dict[str, Floats]]:
    """Lines up a GPU's quantities by time. They are stored apart, without missing readings."""
    times_s, values = {}, {}
    for quantity, readings in part.readings.items():
        rows = slice(*np.searchsorted(readings.times_s, edges_s))
        times_s[quantity], values[quantity] = readings.times_s[rows], readings.track.values[rows]
    first_s = next(iter(times_s.values()))
    if all(np.array_equal(stamps_s, first_s) for stamps_s in times_s.values()):
        return first_s, values
    # Readings that share a stamp are told apart by their order.
    order = {name: np.arange(len(it)) - it.searchsorted(it) for name, it in times_s.items()}
    columns = {name: pd.Series(values[name], [times_s[name], order[name]]) for name in values}
    frame = pd.concat(columns, axis=1).sort_index()
    lined_up = {name: frame[name].to_numpy() for name in columns}
    return frame.index.get_level_values(0).to_numpy(), lined_up


def _metrics(timeline: Timeline) -> Iterator[_Rows]:
    for metric in timeline.metrics:
        series = metric.series
        names = metric.id._asdict() | {"rank": None if metric.id.rank < 0 else metric.id.rank}
        for placement, rows in _batches_by_file(metric):
            keys = {key: series.keys(key)[rows] for key in ("step", "epoch") if series.has(key)}
            # Here a NaN is what was logged, so it is not written as missing.
            values = pa.array(metric.curve.values[rows])
            yield placement, metric.curve.at(rows), {**names, **keys, "value": values}


def _batches_by_file(metric: Metric) -> Iterator[tuple[Placement, slice]]:
    series, start = metric.series, 0
    whole = [(metric.placement, len(series))]
    for placement, count in series.pieces if isinstance(series, JoinedSeries) else whole:
        yield from ((placement, rows) for rows in _batches(start + count, start))
        start += count


def _phases(timeline: Timeline) -> Iterator[_Rows]:
    for group in timeline.groups:
        meters = {"energy_j": group.meter}
        if timeline.host.is_tied and group is timeline.groups[0]:
            meters |= {f"{part}_energy_j": meter for part, meter in timeline.host.meters.items()}
        for phase in group.phases:
            placement = next(p for p in group.placements if p.source.name == phase.source)
            names = {"name": phase.name, "kind": phase.kind, "inferred": phase.inferred}
            names["time_estimated"] = phase.estimated
            for starts, ends, ended in _intervals(phase):
                usage = {"seconds": (ends - starts).round(6) if placement.parsed.timed else None}
                for column, meter in meters.items():
                    _, energy_j, covered_s = measure(meter, starts, ends)
                    usage[column] = np.where(covered_s > 0, energy_j.round(5), np.nan)
                yield placement, starts, {**names, **usage, "ended": ended}


def _intervals(phase: Phase) -> Iterator[tuple[Floats, Floats, bool]]:
    forward, closed = phase.scale.forward, phase.closed
    for rows in _batches(len(closed)):
        yield forward(closed.starts_s[rows]), forward(closed.ends_s[rows]), True
    if len(phase.unclosed):
        yield forward(phase.unclosed[:, 0]), forward(phase.unclosed[:, 1]), False
