"""Recognises, by name, the series that give a training's speed."""

import re
from typing import NamedTuple

import numpy as np

from wattline.analysis.timeline import Metric, Timeline
from wattline.columns.arrays import spread_rows, usual_gap
from wattline.data_loaders.names import words

MEDIAN_ROWS = 512
MAX_STEPS_PER_S = 2000.0  # no GPU takes steps faster

_SAMPLES = "(?:samples?|images?|imgs?|examples?|ins|instances|sentences|seqs?|sequences)"
_TOKENS = "(?:tokens?|toks?|words)"
_STEPS = "(?:steps|its?|iters|iterations|batches|updates)"
_A_SECOND = "_(?:per_)?(?:s|sec|second)"
_WHOSE = "(?:_(?:per_)?(?:gpu|device)|_total|_global)?"
_WHERE = r"(?:\w+_)?"

SAMPLE_RATE = re.compile(f"(?:ips|{_WHERE}{_SAMPLES}{_A_SECOND}){_WHOSE}")
TOKEN_RATE = re.compile(f"(?:tps|wps|{_WHERE}{_TOKENS}{_A_SECOND}){_WHOSE}")
ANY_RATE = re.compile(
    f"{SAMPLE_RATE.pattern}|{TOKEN_RATE.pattern}|ups|speed|throughput"
    f"|{_WHERE}{_STEPS}{_A_SECOND}{_WHOSE}"
)
_COUNTED = {"sample": _SAMPLES, "token": _TOKENS, "FLOP": "flop?s?"}
_SO_FAR = re.compile(r"n|num|total|seen|consumed|trained|processed|cumulative|global|count")
_ONE_GPU = re.compile(r"(?:^|_)(?:gpu|device)(?:_|$)")
_ALL_GPUS = re.compile(r"(?:^|_)(?:total|global)(?:_|$)")

# A pattern's captured group is the unit of time.
DATA_TIME = re.compile("(?:(?:reader|data)_(?:cost|time)|data)(?:_(ms|s))?")
STEP_TIME = re.compile(
    "(?:(?:batch|step|iter|iteration)_(?:cost|time)|(?:elapsed_)?time(?:_per_iteration)?)"
    "(?:_(ms|s))?"
)


def named(timeline: Timeline, pattern: re.Pattern[str]) -> list[Metric]:
    """Return the training series whose names match, the longest first."""
    found = [m for m in timeline.metrics if m.id.split == "train" and pattern.fullmatch(m.row)]
    return sorted(found, key=lambda metric: -len(metric.curve))


def unit_of(count: Metric) -> str:
    """Return what a rising count counts: "token" for `consumed_tokens`, "frame" for `frames`."""
    name = "_".join(word for word in words(count.row) if not _SO_FAR.fullmatch(word)) or count.row
    # A count with decimals is of thousands or millions, and keeps its own name.
    is_whole = not (count.curve.values[-MEDIAN_ROWS:] % 1 > 0).any()
    known = (unit for unit, word in _COUNTED.items() if re.fullmatch(_WHERE + word, name))
    return next(known, name.removesuffix("s")) if is_whole else f"“{count.id.name}” unit"


class JobRate(NamedTuple):
    """A logged speed, such as samples a second, and how to scale it to the whole job."""

    metric: Metric
    gpus: int  # what the logged rate is multiplied by
    guessed: bool  # nothing says whether it is for one GPU or for all

    @property
    def per_s(self) -> float:
        return typical(self.metric) * self.gpus


def job_rates(timeline: Timeline, pattern: re.Pattern[str]) -> list[JobRate]:
    """Return the logged rates as those of the whole job. Those that need no guess come first."""
    # An attempt may run on other GPUs than the one before.
    count = max(len(it.gpus) for it in timeline.job.parts) if timeline.job else len(timeline.gpus)
    rates = []
    for metric in named(timeline, pattern):
        one, every = (bool(words.search(metric.row)) for words in (_ONE_GPU, _ALL_GPUS))
        # torchtitan's tps is for one device, and a rank most often times its own work.
        each = one or (not every and (metric.row == "tps" or metric.id.rank >= 0))
        guessed = count > 1 and not (one or every)
        rates.append(JobRate(metric, max(count, 1) if each else 1, guessed))
    return sorted((rate for rate in rates if rate.per_s > 0), key=lambda rate: rate.guessed)


def steps_count_samples(timeline: Timeline, metric: Metric) -> bool:
    """Guess whether a series' steps are samples or tokens, as in `Epoch: 1 [640/60000]`."""
    steps = metric.series.keys("step")
    if (gap := usual_gap(steps)) <= 1:
        return False
    # People log every 100 steps, or every 128. Ten batches of 64 make a number that is neither.
    chosen = len(f"{gap:.0f}".rstrip("0")) == 1 or np.log2(gap) % 1 == 0
    if gap % 32 == 0 == steps[0] % gap and not chosen and metric.id.per == "step":
        return True
    first_s, last_s = metric.series.bounds("time_s") if metric.series.has("time_s") else (0, 0)
    seconds = (last_s - first_s) / (len(steps) - 1)  # the mean, as lines may come in bursts
    rates = [typical(it) for name in (SAMPLE_RATE, TOKEN_RATE) for it in named(timeline, name)]
    per_s = gap / seconds if seconds else np.nan
    return per_s > MAX_STEPS_PER_S or any(0.8 * rate < per_s for rate in rates if rate > 0)


def typical(metric: Metric, first: float = 0.0, last: float = 1.0) -> float:
    """The median between two fractions of the way through a series; NaN if it has no value."""
    in_job = metric.job_rows
    rows = spread_rows(in_job[int(first * len(in_job)) : int(last * len(in_job))], MEDIAN_ROWS)
    values = metric.curve.values[rows]
    return float(np.median(values[np.isfinite(values)])) if np.isfinite(values).any() else np.nan
