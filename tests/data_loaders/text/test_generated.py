"""Logs of known truth, in many combinations of wording, order and headings."""

import random

import numpy as np
import pytest

from tests.data_loaders.loading import assert_same, load
from tests.data_loaders.text.generated_logs import generate
from wattline.analysis.files.source import Source
from wattline.analysis.scores.trainings import separate_trainings
from wattline.analysis.timeline import Timeline

SEEDS = range(120)


def true_curves(truth):
    """Each metric's points through all the trainings, by (name, split, per, rank)."""
    found = {}
    for it in truth.curves:
        points = zip(it.values, it.lines, it.epochs, strict=True)
        found.setdefault((it.name, it.split, it.per, it.rank), []).extend(points)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_log_gives_its_true_curves_and_score(seed):
    text, truth = generate(seed)
    parsed = load(text, as_text=True).parsed
    for (name, split, _, _), points in true_curves(truth).items():
        values, lines, epochs = (np.array(it, float) for it in zip(*points, strict=True))
        same = [
            identity
            for identity, series in parsed.series.items()
            if np.array_equal(series.track.values, values, equal_nan=True)
            and np.array_equal(series.keys("line"), lines)
        ]
        assert same, f"no curve is the {split} {name}"
        assert split.replace("validation", "eval") in [parsed.curves[it].split for it in same]
        if not np.isnan(epochs).any():
            assert parsed.series[same[0]].keys("epoch").tolist() == epochs.tolist()
    timeline = Timeline([Source("train.log", parsed)])
    validated = [it for key, it in true_curves(truth).items() if key[1] == "validation"]
    values = [[value for value, _, _ in points] for points in validated]
    assert timeline.headline.curve.values.tolist() in values
    assert max(len(separate_trainings(timeline)), 1) == truth.trainings


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_generated_log_reads_the_same_when_cut_at_any_byte(seed):
    data = generate(seed)[0].encode()
    cuts = random.Random(seed).sample(range(1, len(data)), 6)
    assert_same(load(data, cuts, as_text=True), load(data, as_text=True))
