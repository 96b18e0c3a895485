"""The time, energy and best score of each training, in a log that holds several."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from wattline.analysis.files.source import Source
from wattline.analysis.job.attempts import Attempt
from wattline.analysis.scores.settings import role_of
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.units import shortened
from wattline.columns.curve import Point
from wattline.recorder.masking import mask

MAX_NAME_CHARS = 48
MAX_NAMING_SETTINGS = 2


@dataclass(frozen=True)
class TrainingFigures:
    """One of several trainings in a log, such as one fold of a cross-validation."""

    name: str
    source: str
    lines: tuple[int, int]  # its first and last line with a metric
    start: float  # on the run's timeline, estimated from its pace
    end: float
    seconds: float | None
    energy_j: float | None
    best: Point | None  # of the run's headline metric


def separate_trainings(timeline: Timeline) -> list[TrainingFigures]:
    """Return the trainings of the log with the headline metric; none if it holds only one."""
    if (headline := timeline.headline) is None:
        return []
    placement = headline.placement
    firsts = [first for first, *_ in chain(*timeline.trainings) if first.placement is placement]
    metrics = [m for m in timeline.metrics if m.placement is placement]
    if len(firsts) < 2:
        return []
    starts = [0.0, *(_first_line(attempt, metrics) for attempt in firsts[1:]), np.inf]
    found: list[TrainingFigures] = []
    for number, attempt in enumerate(firsts):
        rows = {m: m.series.keys("line").searchsorted(starts[number : number + 2]) for m in metrics}
        ends = {m: np.array([lo, hi - 1]) for m, (lo, hi) in rows.items() if lo < hi}
        places = np.concatenate([m.curve.at(ends[m]) for m in ends])
        lines = np.concatenate([m.series.keys("line")[ends[m]] for m in ends])
        start, end = float(places.min()), float(places.max())
        timed = timeline.has_times(headline) and attempt.is_placed
        if timed:
            earliest = found[-1].end if found else timeline.extent[0]
            start = min(start, max(attempt.position_of(0), earliest))
        extremes = headline.curve.track.extremes(*rows[headline].tolist())
        best = headline.curve.point(extremes[headline.direction > 0]) if extremes else None
        seconds = timeline.seconds(start, end) if timed else None
        energy_j = timeline.spent_j(headline, start, end) if timed else None
        where = placement.source.name, (int(lines.min()), int(lines.max())), start, end
        found.append(TrainingFigures(f"Training {number + 1}", *where, seconds, energy_j, best))
    names = _names_in_log(placement.source, [training.lines for training in found])
    return [replace(it, name=name or it.name) for it, name in zip(found, names, strict=True)]


def _names_in_log(source: Source, lines: list[tuple[int, int]]) -> list[str]:
    """Name each training by the title above it, else by the settings in which they differ."""
    above = [(before, first) for (_, before), (first, _) in pairwise([(0, 0), *lines])]
    by_line = source.parsed.info.titles.items()
    titles = [[mask(text) for line, text in by_line if lo < line <= hi] for lo, hi in above]
    uses = Counter(text for each in titles for text in set(each))
    names = [next((text for text in reversed(each) if uses[text] == 1), "") for each in titles]
    if not all(names):
        dumps = [fact for fact in source.parsed.facts if fact.kind == "config"]
        configs = [
            {key: value for it in dumps if lo < it.line <= hi for key, value in it.values.items()}
            for lo, hi in above
        ]
        names = _by_settings(configs) or names
    return [shortened(name, MAX_NAME_CHARS) for name in names]


def _by_settings(configs: list[dict[str, Any]]) -> list[str] | None:
    """Return names such as `lr=0.1`, from the fewest and shortest settings that tell all apart."""
    values = {
        key: [str(config[key]) for config in configs]
        for key in configs[0]
        if all(key in config for config in configs) and role_of(key) != "bookkeeping"
    }
    keys = sorted(values, key=lambda key: (-len(set(values[key])), max(map(len, values[key]))))
    for count in range(1, MAX_NAMING_SETTINGS + 1):
        names = [", ".join(f"{key}={config[key]}" for key in keys[:count]) for config in configs]
        if len(set(names)) == len(names):
            return names
    return None


def _first_line(attempt: Attempt, metrics: list[Metric]) -> float:
    """Return a training's first line, which may be another series' and not the main one's."""
    before, first = attempt.series.keys("line")[[attempt.rows.start - 1, attempt.rows.start]]
    restarts = [m.series.keys("line")[m.series.backs(m.series.step_key)] for m in metrics]
    lines = np.concatenate([[first], *restarts])
    return float(lines[lines > before].min())


def training_of(trainings: list[TrainingFigures], metric: Metric, row: int) -> TrainingFigures:
    """Return the training that a row of the headline metric is from."""
    line = metric.series.keys("line")[row]
    return next(training for training in trainings if line <= training.lines[1])
