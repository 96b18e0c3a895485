"""Reads a text as the store does: in blocks, pickled in between, and again on request."""

import pickle
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from tests.data_loaders.loading import frame_of
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text import open_text

METRIC_COLUMNS = ["name", "split", "per", "rank", "value", "time_s", "step", "epoch", "line"]


@dataclass
class Result:
    metrics: pd.DataFrame
    intervals: list
    facts: list
    info: SourceInfo

    def column(self, column):
        """By series, as "split per name"."""
        groups = self.metrics.groupby(["split", "per", "name"], sort=False)[column]
        return {" ".join(key): values.tolist() for key, values in groups}

    @property
    def series(self):
        return self.column("value")

    def of_kind(self, kind):
        return [fact for fact in self.facts if fact.kind == kind]


def read(text, cuts=(), limits=None, **choices):
    """`cuts` are the numbers of the lines after which a block ends."""
    data = text if isinstance(text, bytes) else text.encode()
    hints = {}
    for _ in range(20):
        context = ReadContext(choices=Choices(**choices), limits=limits or Limits(), hints=hints)
        try:
            return _read(data, cuts, context)
        except Reread as request:
            hints = {**hints, **request.hints}
    raise AssertionError("The parser keeps asking to start again.")


def _read(data, cuts, context):
    *lines, tail = data.split(b"\n")
    parser = open_text(data[:1000].decode(errors="replace"), context)
    pieces = []
    for start, end in pairwise(sorted({0, len(lines), *(c for c in cuts if c < len(lines))})):
        pieces.append(parser.feed(b"\n".join(lines[start:end]) + b"\n", start + 1))
        parser = pickle.loads(pickle.dumps(parser))
    pieces.append(parser.finish(tail, len(lines) + 1))
    frames = [frame_of(it.metrics) for it in pieces if it.metrics is not None]
    metrics = (
        pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=METRIC_COLUMNS)
    )
    return Result(
        metrics.astype({"name": str, "split": str, "per": str}),
        [
            tuple(row)
            for it in pieces
            if it.intervals is not None
            for row in frame_of(it.intervals).to_numpy()
        ],
        [fact for it in pieces for fact in it.facts],
        parser.info,
    )
