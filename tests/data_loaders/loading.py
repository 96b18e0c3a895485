"""Reads bytes as the store does, and gathers the result."""

import pickle
from dataclasses import dataclass
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.formats import delimited
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.reader import Reader
from wattline.data_loaders.tables import Fact, SourceInfo
from wattline.data_loaders.tabular import cells


@dataclass
class Loaded:
    info: SourceInfo
    samples: pd.DataFrame
    intervals: pd.DataFrame
    metrics: pd.DataFrame
    facts: list[Fact]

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
    if len(data) < 2 * delimited.SHORTEST_FOR_BULK and not cuts:
        with (
            patch.object(delimited, "SHORTEST_FOR_BULK", 0),
            patch.object(cells, "FEWEST_FOR_ARROW", 0),
        ):
            assert_same(_load(data, cuts, **options), found)
    return found


def _load(data, cuts, *, path="", limits=None, finish=True, **choices):
    data = data.encode() if isinstance(data, str) else data
    hints = {}
    for _ in range(8):
        reader = Reader(ReadContext(path, Choices(**choices), limits or Limits(), hints))
        found = []
        try:
            for start, end in pairwise([0, *sorted(cuts), len(data)]):
                found += reader.feed(data[start:end])
                if cuts:
                    reader = pickle.loads(pickle.dumps(reader))
            found += reader.finish() if finish else reader.settle()
        except Reread as again:
            hints = hints | again.hints
            continue
        frames = [_joined(found, table) for table in ("samples", "intervals", "metrics")]
        return Loaded(reader.info, *frames, [fact for tables in found for fact in tables.facts])
    raise AssertionError(f"the reader keeps asking to start again: {hints}")


def frame_of(table):
    return pd.DataFrame({name: np.asarray(column) for name, column in table.items()})


def _joined(found, table):
    frames = [frame_of(columns) for tables in found if (columns := getattr(tables, table))]
    if not frames:
        return pd.DataFrame()
    frame = pd.concat(frames, ignore_index=True)
    texts = {"gpu", "host", "name", "split", "per"} & set(frame)
    return frame.astype(dict.fromkeys(texts, str))


def assert_same(got, wanted, *, but_lines=False):
    """The same rows and, unless the two files differ in their lines, the same notes."""
    for table in ("samples", "intervals", "metrics"):
        left, right = getattr(got, table), getattr(wanted, table)
        if but_lines:
            left, right = (frame.drop(columns="line", errors="ignore") for frame in (left, right))
        pd.testing.assert_frame_equal(left, right, check_exact=not but_lines, rtol=0, atol=1e-5)
    assert got.info.clock == wanted.info.clock
    assert got.info.open_intervals == wanted.info.open_intervals
    if not but_lines:
        assert (got.facts, got.info) == (wanted.facts, wanted.info)
