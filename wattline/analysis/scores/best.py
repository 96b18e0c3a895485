"""A score as a paper quotes it: the best value, where it came, and the test set's value there."""

from dataclasses import dataclass

import numpy as np

from wattline.analysis.metrics.metric import Metric, best_first
from wattline.analysis.scores.trainings import separate_trainings
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import format_count, format_value
from wattline.columns.column import Mask
from wattline.columns.series import Key
from wattline.data_loaders.names import SPLIT_WORDS, tidy, words

_ROUND_KEYS: tuple[Key, ...] = ("step", "epoch")
_OF_SPLIT = {*SPLIT_WORDS, "final", "on", "the", "set"}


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
