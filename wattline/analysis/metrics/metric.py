"""Places the series and events of a file on the run's timeline."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.columns.arrays import Span, even_rows
from wattline.columns.curve import Curve, PiecewiseScale, Point, place
from wattline.columns.series import Key, Series, SeriesId
from wattline.data_loaders.known_metrics import KNOWN_METRICS
from wattline.data_loaders.mapping.reading import Curve as Meaning
from wattline.data_loaders.names import direction, metric_of
from wattline.data_loaders.tables import Fact

BATCHES = 3  # see `Metric.basis`


_ACRONYMS = re.compile(
    r"auc|auprc|ap\d*|f1|lr|ips|tps|mfu|ppl|bleu|wer|mcc|mrr|ndcg(?:@\d+)?|psnr|ssim|r?mse|mae"
)
_SPELLINGS = {"miou": "mIoU", "iou": "IoU", "map": "mAP", "flops": "FLOPs"}


@dataclass(eq=False)
class Metric:
    """One series, such as a file's eval loss, placed on the run's timeline.

    `series` has its points as they were logged, with their steps and lines. `curve` has the same
    values at their positions on the timeline, and is what a chart draws.
    """

    id: SeriesId
    series: Series
    curve: Curve
    placement: Placement
    meaning: Meaning  # what the file's reading says that it is
    within: Span = (-np.inf, np.inf)  # the job's span, where the curve goes beyond it
    chosen_direction: int | None = None  # by the user, for this series or another in its row

    @property
    def split_guessed(self) -> bool:
        """Whether neither the file nor the user said if this is train or eval."""
        return self.meaning.guessed

    @property
    def direction(self) -> int:
        """1 if higher is better, -1 if lower is, else 0. Ask this, as the user can correct it."""
        return self.meaning.direction if self.chosen_direction is None else self.chosen_direction

    @property
    def basis(self) -> int:
        """0 for validation, 1 for test and 2 for train, plus BATCHES for single batches."""
        split = ("eval", "test", "train").index(self.meaning.split)
        return split + BATCHES * self.meaning.is_batches

    @property
    def standing(self) -> tuple[object, ...]:
        """A sort key that puts the run's main score first.

        Validation comes before test, and test before train. A curve comes before a result that
        was printed after training, and single batches come last. The name as it was read decides
        among the rest, so that a rename changes nothing.
        """
        meaning = self.meaning
        is_unrated = not direction(meaning.name_as_read)
        order = self.basis, is_unrated, meaning.is_result, meaning.is_class
        # A score that never changes is a placeholder, unless it is perfect.
        is_telling = len(self.series) > 2 and self.series.track.values[0] not in (1, 100)
        is_fixed = is_telling and all(it.number.behaviour.distinct == 1 for it in meaning.origins)
        return not meaning.main, *order, is_fixed, prominence(meaning.name_as_read)

    @property
    def label(self) -> str:
        """Its split and name for a sentence, such as `eval AUC`, with a guess marked."""
        is_marked = self.split_guessed and not self.meaning.is_unchecked  # that is said once
        return f"{self.id.split} {spelled(self.id.name)}" + " (split guessed)" * is_marked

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
        """Return the job's best point; None if neither higher nor lower is known to be better."""
        extremes, better = self.curve.extremes(*self.within), self.direction
        return extremes[better > 0] if extremes and better else None


def place_metrics(files: Mapping[Placement, Mapping[SeriesId, Series]]) -> list[Metric]:
    """Return the files' series as metrics on the timeline.

    A direction that the user chose for one of them holds for all of the same name.
    """
    metrics = []
    for placement, by_id in files.items():
        for identity, series in by_id.items():
            key, scale = placement.key or series.step_key, placement.scale
            if placement.key and not series.has(key):
                key, scale = "line", _by_line(placement)
            restarts, meaning = series.backs(series.step_key), placement.parsed.curves[identity]
            curve = Curve(series.track, series.keys(key), scale, series.backs(key), restarts)
            metrics.append(Metric(identity, series, curve, placement, meaning))
    chosen = {it.row: it.direction for it in metrics if it.meaning.direction_chosen}
    for metric in metrics:
        metric.chosen_direction = chosen.get(metric.row)
    return metrics


def best_first(metrics: Sequence[Metric]) -> list[Metric]:
    """Sort by `standing`. Of one score by step and by epoch, the better one leads."""
    rows = {row: at for at, row in enumerate(dict.fromkeys(it.row for it in metrics))}

    def key(metric: Metric) -> tuple[object, ...]:
        best = metric.best() if metric.id.split == "eval" else None
        value = -best.value * metric.direction if best else np.inf
        rank, is_by_step = max(metric.id.rank, 0), metric.id.per != "epoch"
        return metric.standing, rows[metric.row], rank, value, is_by_step

    return sorted(metrics, key=key)


def main_losses(metrics: Sequence[Metric]) -> list[Metric]:
    """Return the loss series: the main loss first, and train before eval."""
    found = [m for m in metrics if m.row.endswith("loss") or m.row.startswith("loss")]
    found = [metric for metric in found if "scale" not in metric.row and metric.direction <= 0]
    return sorted(found, key=lambda m: (prominence(m.row), m.id.split != "train", -len(m.curve)))


def _by_line(placement: Placement) -> PiecewiseScale:
    """Map a file's line numbers to the timeline, between the lines that have a time or step."""
    everything = list(placement.parsed.series.values())
    for series in sorted(everything, key=len, reverse=True):
        key: Key = placement.key or series.step_key
        if series.has(key) or key == "point":
            rows = even_rows(len(series), 4096)
            placed = np.maximum.accumulate(placement.scale.forward(series.keys(key)[rows]))
            return PiecewiseScale(series.keys("line")[rows], placed)
    lines = [series.bounds("line") for series in everything] or [(0.0, 1.0)]
    span = np.array(placement.parsed.span_s or (0.0, 1.0))
    return PiecewiseScale(np.array([np.min(lines), np.max(lines)]), placement.scale.forward(span))


def locate_fact(fact: Fact, placement: Placement) -> float | None:
    """Return where on the timeline an event lies, by its time, its step or its line."""
    own = {"time_s": fact.time_s, "step": fact.step, "line": fact.line}.get(placement.key or "step")
    if own is not None and np.isfinite(own):
        return place(placement.scale, own)
    return place(_by_line(placement), fact.line) if placement.parsed.series else None


def spelled(metric: str) -> str:
    """Return a metric's name as it is written in a sentence: `auc` as AUC, and `loss` as it is."""
    return metric.upper() if _ACRONYMS.fullmatch(metric.lower()) else _SPELLINGS.get(metric, metric)


def prominence(metric: str) -> tuple[int, int]:
    """Return a sort key that puts a run's main score first: AUC, accuracy, WER, loss, its parts."""
    words = re.sub(r"[\W_]+", " ", metric).strip().lower()
    known, last = metric_of(metric), len(KNOWN_METRICS)
    if known and direction(metric) > 0:
        return KNOWN_METRICS.index(known), len(re.sub(r"^(average|avg|mean|macro) ", " ", words))
    if direction(metric) < 0:
        main = words in ("loss", "total loss", "tot loss", "loss total", "lm loss")
        is_error = known and known.usual_split != "train" and "loss" not in words
        return last + (0 if is_error else 1 if main else 2 if "loss" in words else 3), len(words)
    return last + 4, 0
