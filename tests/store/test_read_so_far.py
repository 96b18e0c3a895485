"""The parts of a long file that are shown while it is read."""

import re

import numpy as np
from pytest import approx

from wattline.analysis.timeline import Timeline
from wattline.components.chart.figure import Screen
from wattline.components.reading_page import partial_figure
from wattline.data_loaders import reader
from wattline.data_loaders.parser import ReadContext
from wattline.store.cache.tables import UnsavedEntry
from wattline.store.sources import ReadSoFar, read_source

ROWS = 60_000
POWERS_W = np.random.default_rng(0).integers(100, 300, ROWS)


class Eager(ReadSoFar):
    """Wants a part after every chunk, and keeps them all."""

    def __init__(self):
        super().__init__()
        self.wanted, self.parts = True, []

    def offer(self, part):
        self.parts.append(part)


def read(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 200_000)
    rows = "".join(f"{1_750_000_000 + at},{power_w}\n" for at, power_w in enumerate(POWERS_W))
    (path := tmp_path / "gpu.csv").write_text("timestamp,power_w\n" + rows)
    entry, so_far = UnsavedEntry(tmp_path / "cache"), Eager()
    return read_source(entry, path, ReadContext("gpu.csv"), so_far=so_far), so_far.parts


def energy_j(source):
    return Timeline([source]).by_kind()["other"].energy_j


def test_each_part_stays_as_it_was_and_the_whole_is_the_same(tmp_path, monkeypatch):
    whole, parts = read(tmp_path, monkeypatch)
    assert energy_j(whole) == approx(np.trapezoid(POWERS_W), rel=1e-12)
    assert len(parts) == 4
    for source, fraction in parts:
        rows = round(Timeline([source]).duration_s) + 1
        assert rows / ROWS == approx(fraction, abs=0.001) and fraction < 1
        assert energy_j(source) == approx(np.trapezoid(POWERS_W[:rows]), rel=1e-12)


def test_the_chart_of_a_part_marks_what_is_not_read(tmp_path, monkeypatch):
    part = read(tmp_path, monkeypatch)[1][2]
    layout = partial_figure(part, None, Screen(900))["layout"]
    (band,) = layout["shapes"]
    ends = re.match(r"M(.+?),.*?H(.+?)V", band["path"]).groups()
    assert tuple(map(float, ends)) == approx((40_000, ROWS), rel=0.001)
    assert "Not read yet" in [note["text"] for note in layout["annotations"]]
    assert layout["xaxis"]["title"]["text"] == "Only the first 67% of gpu.csv"
