"""Each run's best losses and scores, and the one metric by which many runs are ranked.

A score is given as a paper quotes it: the best value, where it came, and the test value there.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wattline.analysis.metrics.metric import BATCHES, Metric, best_first, spelled
from wattline.analysis.scores.trainings import separate_trainings
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import format_count, format_value
from wattline.columns.arrays import Mask
from wattline.columns.series import Key
from wattline.data_loaders.names import SPLIT_WORDS, tidy, words

_ROUND_KEYS: tuple[Key, ...] = ("step", "epoch")
_OF_SPLIT = {*SPLIT_WORDS, "final", "on", "the", "set"}


MetricKey = tuple[str, str]  # the name in lower case, and the split

# Metrics that some logs write in percent and others as fractions.
_SHARE = re.compile(
    r"auc|auroc|aupr|acc|top.?\d|iou|dice|jaccard|prec|recall|sensitivity|specificity|bleu|rouge"
    r"|ndcg|mrr|(?<![a-z])(m?ap|m?f\d|fscore|[wce]er|err|em|hr|hits?|mcc|kappa)(?![a-z])"
)
UNLEARNED_GAIN = 0.05


@dataclass(frozen=True)
class BestScore:
    """The report's `score`."""

    name: str
    split: str
    best: float
    step: float | None
    epoch: float | None
    guessed: bool  # its split
    test: float | None  # that score on the test set at that point; `best`, if that is the test's

    @property
    def place(self) -> str:
        """Such as `epoch 3, step 1,200`, or empty."""
        epoch = [] if self.epoch is None else [f"epoch {format_value(self.epoch)}"]
        return ", ".join(epoch + [f"step {format_count(self.step)}"] * (self.step is not None))


def best_score(timeline: Timeline, metric: Metric | None = None) -> BestScore | None:
    """Return a metric's best point, by default that of the run's main score."""
    metric = metric or timeline.headline
    if not (metric and (best := metric.best())):
        return None
    # A result that is printed after training has only the last position, which is not its own.
    keys = [key for key in _ROUND_KEYS if metric.series.has(key) and not metric.meaning.is_result]
    at = {key: _plain(metric.series.keys(key)[best.row]) for key in keys}
    test = best.value if metric.meaning.split == "test" else _test_at(timeline, metric, best.row)
    name, split, step, epoch = metric.id.name, metric.id.split, at.get("step"), at.get("epoch")
    return BestScore(name, split, best.value, step, epoch, metric.split_guessed, test)


def _plain(number: float) -> float:
    return int(number) if float(number).is_integer() else float(number)


def _measures(metric: Metric) -> set[str]:
    """What a metric measures, whatever its split: `accuracy` for `final_test_acc`."""
    names = metric.id.name, metric.meaning.name_as_read
    bare = ([it for it in words(name) if it not in _OF_SPLIT] for name in names)
    return {tidy("_".join(each)).name for each in bare}


def _test_at(timeline: Timeline, metric: Metric, row: int) -> float | None:
    """Return the test value of a validation point's round, or else its training's one result."""
    tests = [it for it in timeline.metrics if it.meaning.split == "test"]
    tests = [it for it in tests if not it.meaning.is_batches and _measures(it) & _measures(metric)]
    if metric.meaning.split != "eval" or not tests:
        return None
    starts = [it.lines[0] for it in separate_trainings(timeline)]

    def in_training(other: Metric) -> Mask:
        if not starts or other.placement is not metric.placement:
            return np.full(len(other.series), not starts)
        own, its = metric.series.keys("line")[row], other.series.keys("line")
        found: Mask = np.searchsorted(starts, its, "right") == np.searchsorted(starts, own, "right")
        return found

    results = []
    for test in best_first(tests):
        rows = np.flatnonzero(in_training(test))
        if not test.meaning.is_result:
            own = np.flatnonzero(in_training(metric) & _in_round(metric, test, metric, row))
            its = np.flatnonzero(in_training(test) & _in_round(test, metric, metric, row))
            if len(own) == len(its):  # a round that no counter divides is paired in order
                return _finite(test.curve.values[its[own.searchsorted(row)]])
        if len(rows) == 1 and _is_last_result(test, int(rows[0]), metric, row):
            results.append(test.curve.values[rows[0]])
    return _finite(results[0]) if len(set(results)) == 1 else None


def _in_round(metric: Metric, other: Metric, of: Metric, row: int) -> Mask:
    """Return which of `metric`'s points have the step and epoch of one row of `of`.

    Only the counters that both `metric` and `other` have are compared.
    """
    found = np.ones(len(metric.series), bool)
    for key in _ROUND_KEYS:
        if metric.series.has(key) and other.series.has(key):
            found &= metric.series.keys(key) == of.series.keys(key)[row]
    return found


def _is_last_result(test: Metric, test_row: int, metric: Metric, row: int) -> bool:
    """Whether a test value is the training's result, and not that of some other round."""
    is_beside = test.placement is metric.placement
    if is_beside and test.series.keys("line")[test_row] < metric.series.keys("line")[row]:
        return False
    is_placed = any(test.series.has(key) and metric.series.has(key) for key in _ROUND_KEYS)
    has_round = is_placed and _in_round(metric, test, test, test_row).any()
    return test.meaning.is_result or not has_round


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class Score:
    """What one run reached in one metric."""

    name: str
    lowest: float
    highest: float
    direction: int
    direction_chosen: bool  # by the user
    main: bool
    split_guessed: bool
    standing: tuple[object, ...] = ()  # see `Metric.standing`
    basis: int = 0  # see `Metric.basis`
    best: BestScore | None = None  # by its own direction
    since_best: int = 0  # how many points it logged after that one


Scores = Mapping[MetricKey, Score]


@dataclass(frozen=True)
class Ranking:
    """The metric by which runs are ranked."""

    row: str
    split: str
    name: str
    direction: int
    basis: int = 0  # see `Metric.basis`

    @property
    def key(self) -> MetricKey:
        return self.row, self.split

    @property
    def label(self) -> str:
        return f"{self.split} {spelled(self.name)}"

    def score_in(self, scores: Scores) -> Score | None:
        """A run's test score, or one of its batches, is never held against others' validation."""
        score = scores.get(self.key)
        return score if score and (score.main or score.basis == self.basis) else None

    def best(self, score: Score) -> float:
        return score.highest if self.direction > 0 else score.lowest


def pick_metric(timeline: Timeline, row: str, split: str | None = None) -> Metric | None:
    """Pick the main series with this name: see `Metric.standing`."""
    found = [m for m in timeline.metrics if m.row == row.lower() and split in (None, m.id.split)]
    return next((m for m in best_first(found) if m.curve.extremes()), None)


def find_scores(timeline: Timeline) -> dict[MetricKey, Score]:
    """Return every metric's extremes, since another run may say which way it improves."""
    scores: dict[MetricKey, Score] = {}
    main = {(metric.row, metric.id.split) for metric in timeline.metrics if metric.meaning.main}
    for metric in best_first(timeline.metrics):
        key = metric.row, metric.id.split
        if key not in scores and (extremes := metric.curve.extremes(*metric.within)):
            scores[key] = Score(
                metric.id.name,
                extremes[0].value,
                extremes[1].value,
                metric.direction,
                metric.chosen_direction is not None,
                key in main,
                metric.split_guessed,
                metric.standing[1:],
                metric.basis,
                best_score(timeline, metric),
                len(metric.curve) - 1 - extremes[metric.direction > 0].row,
            )
    return scores


def rankings(runs: Sequence[Scores]) -> dict[str, Ranking]:
    """Return the metrics by which these runs can be ranked, by name, the main one first.

    A metric that most runs have is as good as one that all have: a run that crashed before its
    first evaluation must not make the training loss the measure of the others.
    """
    every = [pair for scores in runs for pair in scores.items()]
    holders = Counter(key for key, score in every if score.basis < BATCHES or score.main)
    main = {key for key, score in every if score.main}
    rated: dict[str, Score] = {}
    for (row, _), score in every:
        if score.direction and (score.direction_chosen or row not in rated):
            rated[row] = score  # a correction in any run holds for all of them
    keys = [key for key in dict(every) if key[0] in rated]
    enough = max((holders[key] for key in keys), default=0) // 2 + 1
    standings = {key: min(it[key].standing for it in runs if key in it) for key in keys}
    keys.sort(key=lambda k: (-min(holders[k], enough), k not in main, standings[k]))
    found: dict[str, Ranking] = {}
    for row, split in keys:
        basis = min(it[row, split].basis for it in runs if (row, split) in it)
        found.setdefault(row, Ranking(row, split, rated[row].name, rated[row].direction, basis))
    return found


def choose_ranking(choices: Mapping[str, Ranking], name: str | None) -> Ranking | None:
    """Return the named ranking, or else the main one. An unknown name raises ValueError."""
    if name and name.lower() not in choices:
        others = f"Choose from {', '.join(list(choices)[:20])}." if choices else "They have none."
        raise ValueError(f"The runs have no metric {name!r} with a best value. {others}")
    return choices[name.lower()] if name else next(iter(choices.values()), None)


def divisors(
    row: str, scores: Sequence[Score | None], configs: Sequence[Mapping[str, object]]
) -> list[int]:
    """Return what to divide each run's values of a metric by, so that all are in one unit.

    If one run logs an accuracy of 0.83 and another of 81.5, that is 1 and 100. A run that never
    learns can stay below 1 even in percent. So a flat curve is taken to be in the unit of the runs
    whose configurations have the same keys.
    """
    known = [(score, config) for score, config in zip(scores, configs, strict=True) if score]
    if not _SHARE.search(row) or "loss" in row or any(s.highest > 100 for s, _ in known):
        return [1] * len(scores)
    scripts = {frozenset(config) for score, config in known if config and score.highest > 1}

    def in_percent(score: Score, config: Mapping[str, object]) -> bool:
        flat = score.highest - score.lowest <= UNLEARNED_GAIN and not re.search("auc|roc", row)
        return score.highest > 1 or (flat and bool(scripts) and frozenset(config) in scripts)

    percent = [bool(s and in_percent(s, c)) for s, c in zip(scores, configs, strict=True)]
    return [100 if each and sum(percent) < len(known) else 1 for each in percent]
