"""A source that arrives in pieces gives what it gives at once."""

import pickle
import tempfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from tests.analysis.build import T0, run, samples, series, source
from tests.analysis.random_runs import random_marks, random_power
from wattline.analysis.phases.totals import PhaseTotals
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.columns import column
from wattline.columns.column import ColumnFolder
from wattline.data_loaders.tables import Tables


def figures(timeline):
    usages = [*timeline.by_kind().values(), *timeline.by_kind(100, 333).values()]
    usages += [usage for _, usage in sorted(timeline.by_name(), key=lambda item: item[0].name)]
    blocks = timeline.phased.phase_totals.blocks.values()
    curve = timeline.gpus[0].curves("power_w")[0]
    return [
        *(value for usage in usages for value in astuple(usage)),
        *(edge for own in blocks for edge in (*own.starts_s, *own.ends_s)),
        *curve.breaks,
        *curve.pick(np.linspace(0, 700, 6)),
    ]


@pytest.mark.parametrize(
    ("seed", "shuffled", "wrapped"), [(seed, seed % 2, seed % 4 < 2) for seed in range(8)]
)
def test_pieces_give_the_same_figures(seed, shuffled, wrapped):
    random = np.random.default_rng(seed)
    power, marks = random_power(random).samples, random_marks(random).intervals
    marks = marks if wrapped else marks[:-1]
    cuts = [-np.inf, *np.sort(T0 + random.uniform(0, 700, 9)), np.inf]
    pieces = [
        Tables(
            samples=power[power.time_s.between(cuts[i], cuts[i + 1], "left")],
            intervals=marks[marks.end_s.between(cuts[i], cuts[i + 1], "left")],
        )
        for i in (random.permutation(10) if shuffled else range(10))
    ]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(column, "SPILL_BYTES", 64)
        log, phase_totals = (
            source(folder=Path(folder), growing=True),
            PhaseTotals(ColumnFolder(Path(folder))),
        )
        for piece in pieces:
            log.parsed.add(piece)
            log, phase_totals = pickle.loads(pickle.dumps((log, phase_totals)))
            grown = Timeline(
                [log], find_totals=lambda _, group, kept=phase_totals: group.update(kept)
            )
        assert any(Path(folder).iterdir())
        whole = Timeline([source(Tables(power, intervals=marks))], Adjustments())
        assert figures(grown) == pytest.approx(figures(whole), abs=1e-3)


def test_a_series_in_pieces_carries_its_keys_and_breaks():
    steps = np.array([np.nan, 1, 2, np.nan, 3, 1, 2])
    values = [7, 6, np.nan, 4, 3, 2, 1]
    pieces = [series("loss", [value], step=step) for value, step in zip(values, steps, strict=True)]
    whole = series("loss", values, step=steps)
    for timeline in (run(*pieces, clock="none"), run(whole, clock="none")):
        own = timeline.metrics[0].series
        assert own.keys("step").tolist() == [1, 1, 2, 2, 3, 1, 2]
        assert (own.backs("step").tolist(), own.missing.tolist()) == ([5], [2])


@pytest.mark.parametrize("seed", range(6))
def test_the_paths_for_huge_runs_give_the_same_figures(seed):
    random = np.random.default_rng(seed)
    power, marks = random_power(random).samples, random_marks(random).intervals
    power.loc[5::7, "time_s"] = power.time_s.shift()  # readings that share a stamp
    usual = run(Tables(power, intervals=marks))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wattline.analysis.files.source.BATCH_ROWS", 250)
        patch.setattr("wattline.analysis.phases.totals.WINDOW_INTERVALS", 16)
        patch.setattr("wattline.analysis.phases.totals.MEASURED_SPANS", 10)
        patch.setattr("wattline.columns.readings.MANY_TIMES", 3)
        log = source(Tables(intervals=marks))
        log.parsed.add_all(Tables(power[at : at + 100]) for at in range(0, len(power), 100))
        assert figures(Timeline([log])) == pytest.approx(figures(usual), abs=1e-4)


@pytest.mark.parametrize("order", ["012" * 200, "012" * 200 + "10", "0" * 300 + "12", "0012" * 90])
def test_gpus_are_told_apart_whether_or_not_they_take_turns(order):
    rows = np.arange(len(order), dtype=float)
    found = source(samples(rows, list(order), power_w=rows)).parsed.gpus
    assert {gpu: own["power_w"].track.values.tolist() for (_, gpu), own in found.items()} == {
        gpu: [at for at, each in enumerate(order) if each == gpu] for gpu in "012"
    }


@pytest.mark.parametrize("change", ["none", "unread", "unread first", "late row"])
def test_quantities_read_together_keep_their_own_times_once_they_part(change, tmp_path):
    times_s = T0 + np.arange(60_000.0)
    values = {"power_w": times_s - T0, "memory_mib": 2 * (times_s - T0)}
    if change == "late row":
        times_s[50_000] = T0 + 0.5
    elif change != "none":
        values["memory_mib" if change == "unread" else "power_w"][30_000] = np.nan
    pieces = [
        samples(times_s[rows], **{name: own[rows] for name, own in values.items()})
        for rows in np.split(np.arange(60_000), 3)
    ]
    parsed = source(pieces[0], folder=tmp_path).parsed
    for piece in pieces[1:]:
        (parsed := pickle.loads(pickle.dumps(parsed))).add(piece)
    order = np.argsort(times_s)
    for name, readings in parsed.gpus["", "0"].items():
        read = order[np.isfinite(values[name][order])]
        np.testing.assert_array_equal(readings.times_s, times_s[read])
        np.testing.assert_array_equal(readings.track.values, values[name][read])
