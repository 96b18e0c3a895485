"""Makes one curve of a metric that several files log.

Files that resume one another are joined. A curve that only repeats another file's is left out, as
when a printed loss repeats a logged one.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.files.source import Source
from wattline.analysis.metrics.metric import Metric
from wattline.columns.arrays import Floats, even_rows, usual_gap
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import LinearScale
from wattline.columns.series import STORED_KEYS, Key, Series, SeriesId
from wattline.data_loaders.tables import Fact
from wattline.recorder.folder import is_output_log

MAX_SKIPPED_POINTS = 3  # a resume that the log does not announce goes on about where it stopped
LATE_STRIDES = 5  # a log starts late if its first step is this many of its strides from 0
_RESUMES = re.compile(r"resum|restor|continu", re.IGNORECASE)

Chain = list[Placement]  # the files of one training's attempts, in order


COMPARED_POINTS = 256  # spread over the curve, from its first point to its last
_DECIMALS = 10.0 ** np.arange(16)
# What may pair the points of two curves. One file may count steps from 0, and the other from 1.
_KEYS: tuple[Key, ...] = ("step", "epoch", "point")
_PAIRINGS = [(key, offset) for key in _KEYS for offset in ((0, -1, 1) if key == "step" else (0,))]


class JoinedSeries(Series):
    """A series whose rows come from several files in turn."""

    def __init__(self, pieces: list[tuple[Placement, int]]) -> None:
        super().__init__(ColumnFolder())
        self.pieces = pieces  # each file, with its number of rows


def main_series(series: Mapping[SeriesId, Series]) -> Series | None:
    """Return the series that best shows a log's progress: its longest training curve with steps."""
    counted = {each: name.split for name, each in series.items() if each.step_key != "point"}
    ranks = {it: (split == "train", it.has("step"), len(it)) for it, split in counted.items()}
    return max(ranks, key=ranks.__getitem__, default=None)


def starts_afresh(steps: Floats) -> bool:
    """Whether these steps or epochs begin where a new training's first line would be."""
    return bool(steps[0] <= max(1.5 * usual_gap(steps), 1))


def starts_late(steps: Floats, events: Sequence[Fact]) -> bool:
    """Whether a log begins from a checkpoint: it says so, or its first step is far from 0."""
    if len(steps) < 2 or starts_afresh(steps):
        return False
    # Episodes can be far longer at first than later, so the first stride counts too.
    stride = max(usual_gap(steps), steps[1] - steps[0])
    return any(map(says_resumed, events)) or bool(steps[0] > LATE_STRIDES * stride > 0)


def says_resumed(event: Fact) -> bool:
    is_restart = event.values.get("type") == "restart"
    return is_restart and bool("purge_step" in event.values or _RESUMES.search(event.text))


def purge_step(source: Source) -> float | None:
    """Return the step from which a TensorBoard file replaces what earlier files logged."""
    steps = [event.values.get("purge_step") for event in source.parsed.events]
    return min((step for step in steps if step is not None), default=None)


class _Log:
    """The facts about one training log that decide whether it resumes another."""

    def __init__(self, placement: Placement, series: Series) -> None:
        source, steps = placement.source, series.keys(series.step_key)
        self.placement, self.unit = placement, series.step_key
        self.first, self.last, self.gap = float(steps[0]), float(steps[-1]), usual_gap(steps)
        self.afresh, self.purges = starts_afresh(steps), purge_step(source) is not None
        self.announced = any(map(says_resumed, source.parsed.events))
        self.folder, self.words = source.name.rpartition("/")[0], re.split(r"(\d+)", source.name)
        self.format = source.parsed.info.format
        self.trained = {each.name for each in source.parsed.series if each.split == "train"}
        self.seeds = {str(f.values["seed"]) for f in source.parsed.facts if "seed" in f.values}
        self.own_s = series.bounds("time_s") if series.has("time_s") else None
        self.placed_s = self.own_s and placement.scale.forward(np.array(self.own_s)).tolist()

    def wait_after(self, earlier: "_Log") -> float | None:
        """Return how long after another log's end it starts; None if they share no clock."""
        both = self.placement, earlier.placement
        if not (self.own_s and earlier.own_s and self.placed_s and earlier.placed_s):
            return None
        if not any(placement.loose for placement in both):
            return float(self.placed_s[0] - earlier.placed_s[1])
        clocks = {placement.parsed.info.clock for placement in both}
        return self.own_s[0] - earlier.own_s[1] if clocks in ({"utc"}, {"local"}) else None


def _resumes(later: _Log, earlier: _Log, has_gpus: bool) -> bool:
    """Whether one log can be the continuation of another.

    It must log the same metrics, start after the other has ended, and go on from about its last
    step. That rules out seeds and ranks, which start at the same step or run at the same time.
    """
    one, other = later.placement, earlier.placement
    # They must be placed alike, since a curve cannot be only partly tied to the GPUs.
    if one is other or one.key != other.key or (one.loose != other.loose and has_gpus):
        return False
    wait_s = later.wait_after(earlier)
    if later.unit != earlier.unit or (wait_s is not None and wait_s < 0):
        return False
    if later.seeds and earlier.seeds and not later.seeds & earlier.seeds:
        return False
    if one.parsed.series.keys().isdisjoint(other.parsed.series):
        return False
    if wait_s and later.purges and earlier.folder == later.folder:
        return True
    retried = wait_s is not None and later.first == earlier.first and later.last > earlier.last
    if later.afresh or not (later.first > earlier.first or retried):
        return False
    reach = earlier.last + MAX_SKIPPED_POINTS * max(later.gap, earlier.gap, 1)
    return later.announced or later.first <= reach


def _distance(pair: tuple[_Log, _Log]) -> tuple[float, ...]:
    """Return a sort key that puts first the pair of logs most likely to continue each other.

    An attempt may write several logs, such as a console's every tenth step and a table of all. So
    the same format counts most, and then the same folder, the nearest step and a similar name.
    """
    later, earlier = pair
    other_pace = later.gap != earlier.gap and later.gap * earlier.gap > 0
    other_log = later.format != earlier.format, later.trained != earlier.trained, other_pace
    unlike = sum(one != other for one, other in zip_longest(later.words, earlier.words))
    wait_s = later.wait_after(earlier) or 0.0
    return *other_log, later.folder != earlier.folder, later.first - earlier.first, unlike, wait_s


def find_chains(placements: Sequence[Placement]) -> list[Chain]:
    """Return the chains: for each training that was resumed in a new file, its files in order."""
    has_gpus = any(placement.parsed.gpus for placement in placements)
    logs = [_Log(it, series) for it in placements if (series := main_series(it.parsed.series))]
    late = [log for log in logs if log.purges or not log.afresh]
    pairs = [(new, old) for new in late for old in logs if _resumes(new, old, has_gpus)]
    successors: dict[_Log, _Log] = {}
    for new, old in sorted(pairs, key=_distance):
        if old not in successors and new not in successors.values():
            successors[old] = new
    chains = [[log] for log in logs if log in successors and log not in successors.values()]
    for chain in chains:
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
    return [[log.placement for log in chain] for chain in chains]


def join_chains(alignment: Alignment) -> tuple[Alignment, list[Chain]]:
    """Find the chains, and put the files that no clock aligned one after the other."""
    found = find_chains(alignment.placements)
    chains = [_in_order(chain) if any(it.loose for it in chain) else chain for chain in found]
    moved = {placement.source: placement for chain in chains for placement in chain}
    placements = [moved.get(placement.source, placement) for placement in alignment.placements]
    return replace(alignment, placements=placements), chains


def _in_order(chain: Chain) -> Chain:
    """Lay a chain's files end to end, for lack of a clock that places them."""
    if aligned := next((placement for placement in chain if not placement.loose), None):
        chain = [replace(p, mode=aligned.mode, text="") if p.loose else p for p in chain]
    if (key := chain[0].key) is None:
        return chain
    starts, ends = np.transpose([placement.parsed.bounds(key) for placement in chain])
    lengths = ends - starts
    # Steps keep their values; times and line numbers follow on from the file before.
    places = starts - starts[0] if key == "step" else np.cumsum(lengths) - lengths
    left, right = chain[0].scale.forward(np.array([starts[0], starts[0] + lengths[0]])).tolist()
    factor = 1.0
    if chain[0].mode == "stretch":
        factor = (right - left) / max(float((places + lengths).max()), 1e-9) or 1.0
    return [
        replace(placement, scale=LinearScale(float(start), left + float(at) * factor, factor))
        for placement, start, at in zip(chain, starts, places, strict=True)
    ]


def join_series(chain: Chain) -> dict[Placement, dict[SeriesId, Series]]:
    """Join each metric's series across a chain, and list it under the last file that has it.

    As in TensorBoard, an attempt replaces what was logged from its first step or purge step on. If
    one file has steps 1 to 500 and the next starts at 401, the curve takes 1 to 400 from the first.
    """
    joined: dict[Placement, dict[SeriesId, Series]] = {placement: {} for placement in chain}
    for identity in dict.fromkeys(key for p in chain for key in p.parsed.series):
        pieces = []
        for at, placement in enumerate(chain):
            if series := placement.parsed.series.get(identity):
                kept = [_kept_rows(series, identity, later) for later in chain[at + 1 :]]
                pieces.append((placement, series, min([len(series), *kept])))
        if pieces := [piece for piece in pieces if piece[2]]:
            last, series, rows = pieces[-1]
            whole = len(pieces) == 1 and rows == len(series)
            joined[last][identity] = series if whole else _concatenate(pieces)
    return joined


def _kept_rows(series: Series, identity: SeriesId, later: Placement) -> int:
    """Return how many of a series' rows come before the work that a later attempt did again."""
    if (key := series.step_key) == "point":
        return len(series)
    others = later.parsed.series
    alike = filter(None, [others.get(identity), main_series(others)])
    firsts = [other.keys(key)[0] for other in alike if other.has(key)]
    if key == "step" and (purged := purge_step(later.source)) is not None:
        firsts.append(purged)
    since = int(series.backs(key)[-1]) if len(series.backs(key)) else 0
    return since + int(series.keys(key)[since:].searchsorted(min(firsts, default=np.inf)))


def _concatenate(pieces: list[tuple[Placement, Series, int]]) -> Series:
    last = pieces[-1][0]
    joined = JoinedSeries([(placement, rows) for placement, _, rows in pieces])
    # Smoothing is cached by the token, which must stay the same while only the last file grows.
    earlier = [f"{series.token}:{rows}" for _, series, rows in pieces[:-1]]
    joined.token = " ".join([*earlier, pieces[-1][1].token])
    shared = [key for key in STORED_KEYS if all(series.has(key) for _, series, _ in pieces)]
    for placement, series, rows in pieces:
        keys = {key: series.keys(key)[:rows] for key in shared}
        if placement.key in keys and placement.key != "step" and placement is not last:
            keys[placement.key] = last.scale.back(placement.scale.forward(keys[placement.key]))
        joined.add(series.track.values[:rows], keys)
    return joined


def without_repeats(metrics: Sequence[Metric]) -> list[Metric]:
    """Drop each curve that repeats another. The one with more points, or else digits, is kept."""
    if len({_format(metric) for metric in metrics}) < 2:
        return list(metrics)
    kept: dict[tuple[str, str], list[Metric]] = {}
    for metric in sorted(metrics, key=_fullest_first):
        alike = kept.setdefault((metric.row, metric.id.split), [])
        if metric.meaning.main or not any(_repeats(metric, other) for other in alike):
            alike.append(metric)
    return [metric for metric in metrics if metric in kept[metric.row, metric.id.split]]


def _format(metric: Metric) -> tuple[str, bool]:
    """A job's recorded output counts as another format than a text log that the job writes."""
    return metric.placement.parsed.info.format, is_output_log(metric.placement.source.name)


def _fullest_first(metric: Metric) -> tuple[int, bool, float]:
    rounding = _rounding(metric.curve.values[:COMPARED_POINTS]).sum()
    return -len(metric.curve), metric.placement.loose, float(rounding)


def _rounding(values: Floats) -> Floats:
    """Return half a unit of each value's last decimal; 0 if it has all that a float holds."""
    scaled = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e15, 1e15)[:, None] * _DECIMALS
    whole = np.isclose(scaled, scaled.round(), rtol=1e-13, atol=0)
    halves: Floats = (whole * 0.5 / _DECIMALS).max(axis=1)
    return halves


def _repeats(copy: Metric, full: Metric) -> bool:
    """Whether each point of `copy` is a point of `full`, perhaps rounded.

    Files of one format never repeat each other, since they are more likely seeds or ranks.
    """
    ranks = {copy.id.rank, full.id.rank} - {-1}
    less_tied = full.placement.loose and not copy.placement.loose
    if _format(copy) == _format(full) or len(ranks) > 1 or less_tied:
        return False
    rows = even_rows(len(copy.curve), COMPARED_POINTS)
    values = copy.curve.values[rows]
    # 1.0000 has lost its zeros, so a whole unit is not allowed. TensorBoard keeps seven digits.
    size = np.abs(np.nan_to_num(values))
    slack = np.minimum(_rounding(values), 0.005 * (1 + size)) + 1e-6 * size + 1e-12
    for key, offset in _PAIRINGS:
        if key == "point" or (copy.series.has(key) and full.series.has(key)):
            wanted, keys = copy.series.keys(key)[rows] + offset, full.series.keys(key)
            at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            same = np.isclose(values, full.curve.values[at], 0, slack, equal_nan=True)
            same &= keys[at] == wanted
            # While a job runs, one of its files may be ahead of another.
            ahead = (wanted > keys[-1]) & full.placement.source.growing
            if same.any() and (same | ahead).all():
                return True
    return False
