"""Says which runs hold less than a whole training, by their own logs and by their siblings'."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from wattline.analysis.scores.settings import role_of
from wattline.reports.summary import Summary

UNFINISHED = {"failed": "failed", "running": "still running", "silent": "silent"}
NAN_LOSS, SHORT, BY_CHOICE = "NaN loss", "stopped short", "left out by choice"
# A seed is short below this share of the length on which its siblings agree, or, if no two have
# one length, of the longest.
SHARE_OF_AGREED, SHARE_OF_LONGEST = 0.9, 0.6


def why_unfinished(summary: Summary) -> str | None:
    """Return why a run's own logs rule it out of means and rankings, if they do."""
    status = summary.status
    why = status.stopped or ("cut off" if status.cut_off else UNFINISHED.get(status.state))
    return why or (NAN_LOSS if summary.diverged else None)


def usual_start(summaries: Collection[Summary]) -> float:
    """Return the step at which most runs begin: 0, unless they share a pretrained checkpoint."""
    starts = Counter(summary.start_step for summary in summaries)
    return next((step for step, count in starts.items() if 2 * count > len(summaries)), 0)


def predecessor(later: Summary, runs: Sequence[Summary]) -> int | None:
    """Return the place of the run whose checkpoint this one most likely resumed.

    It has the same seed and metrics, began earlier and got that far. Of several, the one with the
    most settings in common is taken, output folders included, then one that did not finish, and
    then the one that stopped nearest.
    """
    found = []
    for number, run in enumerate(runs):
        beyond = (run.last_step or 0) / later.start_step - SHARE_OF_AGREED
        if run.start_step < later.start_step and beyond >= 0 and {*run.scores} <= {*later.scores}:
            unlike = run.settings.items() ^ later.settings.items()
            if not any(role_of(key) == "seed" for key, _ in unlike):
                found.append((len(unlike), run.status.state == "finished", beyond, number))
    return min(found)[-1] if found else None


def short_runs(seeds: Sequence[Summary]) -> Iterator[tuple[int, bool]]:
    """Yield the place of each seed that stops well short of the rest, and whether it was cut off.

    One that is known to have finished is not short, whatever its length.
    """
    lengths = Counter(seed.last_step or 0 for seed in seeds)
    agreed = max((steps for steps, count in lengths.items() if count > 1), default=0)
    enough = SHARE_OF_AGREED * agreed or SHARE_OF_LONGEST * max(lengths, default=0)
    for number, seed in enumerate(seeds):
        if seed.status.state == "unknown" and 0 < (seed.last_step or 0) < enough:
            yield number, not _ran_out_of_patience(seed, seeds)


def _ran_out_of_patience(seed: Summary, seeds: Sequence[Summary]) -> bool:
    """Whether early stopping explains a seed's end, though its log does not say so.

    With a patience of 5, it ends 5 evaluations after its best, and no sibling goes on for longer
    after its own. One evaluation is too likely to be noise, unless every seed ends so.
    """
    for key, score in seed.scores.items():
        waits = [it.scores[key].since_best for it in seeds if key in it.scores]
        is_watched = key[1] == "eval" and score.direction and len(waits) > 1
        if is_watched and score.since_best == max(waits) and (max(waits) > 1 or min(waits) == 1):
            return True
    return False
