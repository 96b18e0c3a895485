"""Recognises, by name, the series that give a training's speed."""

import re

import numpy as np

from wattline.analysis.lag import spread_rows
from wattline.analysis.timeline import Metric, Timeline

MEDIAN_ROWS = 512

_SAMPLES = "(?:samples?|images?|imgs?|examples?|ins|instances|sentences|seqs?|sequences)"
_TOKENS = "(?:tokens?|toks?|words)"
_STEPS = "(?:steps|its?|iters|iterations|batches|updates)"
_A_SECOND = "_(?:per_)?(?:s|sec|second)(?:_(?:per_)?(?:gpu|device))?"
_WHERE = r"(?:\w+_)?"

SAMPLE_RATE = re.compile(f"ips|{_WHERE}{_SAMPLES}{_A_SECOND}")
TOKEN_RATE = re.compile(f"tps|wps|{_WHERE}{_TOKENS}{_A_SECOND}")
ANY_RATE = re.compile(
    f"{SAMPLE_RATE.pattern}|{TOKEN_RATE.pattern}|ups|speed|throughput|{_WHERE}{_STEPS}{_A_SECOND}"
)
SAMPLE_COUNT = re.compile(f"{_WHERE}(?:consumed_{_SAMPLES}|{_SAMPLES}_seen)")
TOKEN_COUNT = re.compile(f"{_WHERE}(?:consumed_{_TOKENS}|{_TOKENS}_seen)")
_ONE_GPU = re.compile(r"tps|\w+_(?:gpu|device)")  # torchtitan's tps is for one device

# A pattern's captured group is the unit of time.
DATA_TIME = re.compile("(?:(?:reader|data)_(?:cost|time)|data)(?:_(ms|s))?")
STEP_TIME = re.compile(
    "(?:(?:batch|step|iter|iteration)_(?:cost|time)|(?:elapsed_)?time(?:_per_iteration)?)"
    "(?:_(ms|s))?"
)


def named(timeline: Timeline, pattern: re.Pattern[str]) -> list[Metric]:
    """Returns the training series whose names match, the longest first."""
    found = [m for m in timeline.metrics if m.id.split == "train" and pattern.fullmatch(m.row)]
    return sorted(found, key=lambda metric: -len(metric.curve))


def is_per_gpu(rate: Metric) -> bool:
    return rate.id.rank >= 0 or bool(_ONE_GPU.fullmatch(rate.row))


def typical(metric: Metric, first: float = 0.0, last: float = 1.0) -> float:
    """The median between two fractions of the way through a series; NaN if it has no value."""
    in_job = metric.job_rows
    rows = spread_rows(in_job[int(first * len(in_job)) : int(last * len(in_job))], MEDIAN_ROWS)
    values = metric.curve.values[rows]
    return float(np.median(values[np.isfinite(values)])) if np.isfinite(values).any() else np.nan
