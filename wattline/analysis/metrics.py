"""Places the series and events of a file on the run's timeline."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wattline.analysis.alignment import Placement
from wattline.analysis.job import Span
from wattline.analysis.kinds import direction, spelled
from wattline.columns.curve import Curve, PiecewiseScale, Point, place
from wattline.columns.series import Key, Series, SeriesId
from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.names import SeriesName, is_split_guessed
from wattline.data_loaders.tables import Fact


@dataclass(frozen=True, eq=False)
class Metric:
    """One series, placed on the run's timeline."""

    id: SeriesId
    series: Series
    curve: Curve
    placement: Placement
    split_guessed: bool = False  # the file did not say whether this is train or eval
    within: Span = (-np.inf, np.inf)  # the job's span, where the curve goes beyond it
    correction: SeriesCorrection | None = None  # what the user changed; `id` includes it
    original_id: SeriesId | None = None
    chosen_direction: int | None = None

    @property
    def id_as_read(self) -> SeriesId:
        return self.original_id or self.id

    @property
    def direction(self) -> int:
        """1 if higher is better, -1 if lower is, else 0. Ask this, as the user can correct it."""
        return direction(self.id.name) if self.chosen_direction is None else self.chosen_direction

    @property
    def hidden(self) -> bool:
        return bool(self.correction and self.correction.hide)

    @property
    def main(self) -> bool:
        """Whether the user made it the run's main score."""
        return bool(self.correction and self.correction.main)

    @property
    def label(self) -> str:
        """Its split and name for a sentence, such as `eval AUC`, with a guess marked."""
        return f"{self.id.split} {spelled(self.id.name)}" + " (split guessed)" * self.split_guessed

    @property
    def row(self) -> str:
        """Metrics with the same row name are drawn together."""
        return self.id.name.lower()

    @property
    def job_rows(self) -> range:
        """The rows that lie within the job's span."""
        curve = self.curve
        if len(curve.backs) or np.isinf(self.within).all():
            return range(len(curve))
        return range(*curve.keys.searchsorted(curve.scale.back(np.array(self.within))))

    def best(self) -> Point | None:
        extremes, better = self.curve.extremes(*self.within), self.direction
        return extremes[better > 0] if extremes and better else None


def place_metrics(placement: Placement, by_id: Mapping[SeriesId, Series]) -> list[Metric]:
    """Returns a file's series as metrics on the timeline."""
    metrics, parsed = [], placement.source.parsed
    lengths = {SeriesName._make(it[:3]): len(series) for it, series in parsed.series.items()}
    for identity, series in by_id.items():
        key, scale = placement.key or series.step_key, placement.scale
        if placement.key and not series.has(key):
            key, scale = "line", _by_line(placement)
        restarts = series.backs(series.step_key)
        curve = Curve(series.track, series.keys(key), scale, series.backs(key), restarts)
        guessed = is_split_guessed(
            SeriesName._make(identity[:3]), parsed.info.unstated_splits, lengths
        )
        metrics.append(Metric(identity, series, curve, placement, guessed))
    return metrics


def _by_line(placement: Placement) -> PiecewiseScale:
    """Maps a file's line numbers to the timeline, between the lines that have a time or step."""
    everything = list(placement.source.parsed.series.values())
    for series in sorted(everything, key=len, reverse=True):
        key: Key = placement.key or series.step_key
        if series.has(key) or key == "point":
            rows = np.unique(np.linspace(0, len(series) - 1, 4096).astype(np.int64))
            placed = np.maximum.accumulate(placement.scale.forward(series.keys(key)[rows]))
            return PiecewiseScale(series.keys("line")[rows], placed)
    lines = [series.bounds("line") for series in everything] or [(0.0, 1.0)]
    span = np.array(placement.source.parsed.span_s or (0.0, 1.0))
    return PiecewiseScale(np.array([np.min(lines), np.max(lines)]), placement.scale.forward(span))


def locate_fact(fact: Fact, placement: Placement) -> float | None:
    """Returns where on the timeline an event lies, by its time, its step or its line."""
    own = {"time_s": fact.time_s, "step": fact.step, "line": fact.line}.get(placement.key or "step")
    if own is not None and np.isfinite(own):
        return place(placement.scale, own)
    return place(_by_line(placement), fact.line) if placement.source.parsed.series else None
