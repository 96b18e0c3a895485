"""Reads bytes as the store does, and gathers the result."""

import pickle
from dataclasses import dataclass
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd

from wattline.analysis.files.curves import FileCurves
from wattline.analysis.files.source import ParsedTables
from wattline.columns.column import ColumnFolder
from wattline.columns.series import STORED_KEYS, SeriesId
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.formats import delimited
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.reader import Reader
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular import cells
from wattline.store.sources import why_empty

INTERVAL_COLUMNS = ["name", "start_s", "end_s", "inferred"]


@dataclass
class Loaded:
    info: SourceInfo
    samples: pd.DataFrame
    intervals: pd.DataFrame
    metrics: pd.DataFrame
    facts: list[Fact]
    parsed: ParsedTables
    host_samples: pd.DataFrame

    def column(self, column):
        """By series, as "split per name"."""
        groups = self.metrics.groupby(["split", "per", "name"], sort=False)[column]
        return {" ".join(key): values.tolist() for key, values in groups}

    @property
    def curves(self):
        return self.column("value")

    def of_kind(self, kind):
        return [fact for fact in self.facts if fact.kind == kind]

    def series(self, name, split="train"):
        return self.metrics[(self.metrics["name"] == name) & (self.metrics["split"] == split)]

    def spans(self):
        """Every phase, open ones too, as (name, start, end)."""
        closed = [] if self.intervals.empty else self.intervals.to_numpy()[:, :3].tolist()
        opened = [(one.name, one.start_s, one.end_s) for one in self.info.open_intervals]
        return sorted([*map(tuple, closed), *opened], key=lambda span: (span[1], -span[2]))

    def notes(self, kind):
        return " ".join(note.text for note in self.info.notes.values() if note.kind == kind)


def load(data, cuts=(), **options):
    """Feed `data` cut at `cuts`, pickling in between.

    A short table is read both as it is and in bulk, as a long one would be. The two must agree.
    """
    found = _load(data, cuts, **options)
    if len(data) < delimited.SHORTEST_FOR_BULK and not cuts and "as_text" not in options:
        with (
            patch.object(delimited, "SHORTEST_FOR_BULK", 0),
            patch.object(cells, "FEWEST_FOR_ARROW", 0),
        ):
            assert_same(_load(data, cuts, **options), found)
    return found


def _load(data, cuts, *, path="", limits=None, finish=True, as_text=False, formats=(), **choices):
    data = data.encode() if isinstance(data, str) else data
    hints = {"text_log": True} if as_text else {}
    for _ in range(8):
        context = ReadContext(path, Choices(**choices), limits or Limits(), hints, formats)
        try:
            return _read(data, cuts, context, finish)
        except Reread as again:
            hints = hints | again.hints
    raise AssertionError(f"the reader keeps asking to start again: {hints}")


def _read(data, cuts, context, finish):
    reader, found = Reader(context), []
    is_text = "text_log" in context.hints
    for start, end in pairwise([0, *sorted(cuts), len(data)]):
        found += reader.feed(data[start:end])
        found += reader.settle() if is_text and end > start else []
        if cuts:
            reader = pickle.loads(pickle.dumps(reader))
    found += reader.finish() if finish else reader.settle()
    parsed = ParsedTables(ColumnFolder())
    parsed.add_all(Tables(numbers=tables.numbers, facts=tables.facts) for tables in found)
    parsed.info = reader.info
    intervals = _joined(found, "intervals")
    if len(parsed.numbers):
        curves = FileCurves(ColumnFolder())
        curves.update(parsed.numbers, context, finish)
        parsed = curves.put_into(parsed)
    if finish and (cause := why_empty(parsed, context)):
        raise LoadError(cause, parsed.info.preview)
    if inferred := [
        (name, *span, True)
        for name, each in parsed.intervals.items()
        for span in zip(each.starts_s.tolist(), each.ends_s.tolist(), strict=True)
    ]:
        intervals = pd.DataFrame(sorted(inferred, key=lambda it: it[1]), columns=INTERVAL_COLUMNS)
    facts = sorted(parsed.facts + parsed.events, key=lambda fact: fact.line)
    samples, host = _joined(found, "samples"), _joined(found, "host_samples")
    if len(host):  # each piece has one part's rows after another's
        host = host.sort_values(
            list(host.filter(["host", "gpu"])), kind="stable", ignore_index=True
        )
    return Loaded(parsed.info, samples, intervals, points_of(parsed), facts, parsed, host)


def points_of(parsed):
    """A row for each point, in file order. A key that a point lacks is that of the one before."""
    frames = [
        pd.DataFrame(
            identity._asdict()
            | {"value": series.track.values}
            | {key: series.keys(key) if series.has(key) else np.nan for key in STORED_KEYS}
        )
        for identity, series in parsed.series.items()
    ]
    if not frames:
        return pd.DataFrame(columns=[*SeriesId._fields, "value", *STORED_KEYS])
    return pd.concat(frames).sort_values("line", kind="stable", ignore_index=True)


def _joined(found, table):
    frames = [it for tables in found if (it := getattr(tables, table)) is not None]
    if not frames:
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    texts = {"gpu", "host", "name", "split", "per"} & set(frame)
    return frame.astype(dict.fromkeys(texts, str))


def assert_same(got, wanted, *, but_lines=False):
    """The same rows and, unless the two files differ in their lines, the same notes."""
    for table in ("samples", "host_samples", "intervals", "metrics"):
        left, right = getattr(got, table), getattr(wanted, table)
        if but_lines:
            left, right = (frame.drop(columns="line", errors="ignore") for frame in (left, right))
        pd.testing.assert_frame_equal(left, right, check_exact=not but_lines, rtol=0, atol=1e-5)
    assert got.info.clock == wanted.info.clock
    assert got.info.open_intervals == wanted.info.open_intervals
    if not but_lines:
        assert (got.facts, got.info) == (wanted.facts, wanted.info)
