import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattline.analysis.kinds import kind_of
from wattline.analysis.phases.blocks import Spans, to_blocks
from wattline.data_loaders.names import direction

TRAIN, EVAL, OTHER = range(3)
TICKS = 200


def blocks_of(rows, pause=1.0):
    starts, ends, kinds = np.array(rows, float).reshape(-1, 3).T
    found = to_blocks(Spans(starts, ends, kinds.astype(np.int64)), np.full(3, pause))
    return list(zip(*(column.tolist() for column in found), strict=True))


def painted(rows):
    ticks = [None] * TICKS
    for start, end, kind in sorted(rows, key=lambda row: (row[0], -row[1])):
        if kind != OTHER:
            ticks[int(start) : int(end)] = [kind] * int(end - start)
    return ticks


def nested(random, start, end, depth):
    """Phases one after another, some with phases inside."""
    rows = []
    while (start := start + int(random.integers(0, 4))) < end - 1:
        stop = min(start + int(random.integers(1, 4 ** (depth + 1))), end - 1)
        rows.append((start, stop, int(random.integers(3))))
        if depth and random.random() < 0.6:
            rows += nested(random, start, stop, depth - 1)
        start = stop
    return rows


@given(st.integers(0, 10**6))
def test_the_innermost_phase_decides(seed):
    rows = nested(np.random.default_rng(seed), 0, TICKS, 2)
    assert painted(blocks_of(rows, pause=-1e-9)) == painted(rows)


@given(st.integers(0, 10**6))
def test_pauses_are_bridged_as_a_plain_loop_would(seed):
    rows, expected, interrupted = nested(np.random.default_rng(seed), 0, TICKS, 0), [], False
    for start, end, kind in rows:
        if kind == OTHER:
            interrupted = True
            continue
        last = expected[-1] if expected and not interrupted else (0, 0, None)
        if last[2] == kind and start - last[1] <= 2:
            start = expected.pop()[0]
        expected.append((start, end, kind))
        interrupted = False
    assert blocks_of(rows, pause=2) == expected


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20), st.integers(0, 2)), max_size=20))
def test_blocks_never_overlap_whatever_the_intervals_do(rows):
    blocks = blocks_of([(start, start + length, kind) for start, length, kind in rows])
    edges = [edge for start, end, _ in blocks for edge in (start, end)]
    assert edges == sorted(edges)


def test_the_pause_between_eval_batches_in_an_epoch_is_eval():
    rows = [(0, 100, TRAIN), (40, 44, EVAL), (44.5, 50, EVAL)]
    assert blocks_of(rows) == [(0, 40, TRAIN), (40, 50, EVAL), (50, 100, TRAIN)]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("train_step", "train"),
        ("TrainEpoch", "train"),
        ("evaluate_perplexity_batch", "eval"),
        ("val", "eval"),
        ("finetuning", "other"),
        ("load_train_data", "other"),
        ("retrieval", "other"),
    ],
)
def test_a_kind_follows_from_the_name(name, kind):
    assert kind_of(name) == kind


@pytest.mark.parametrize(
    ("name", "better"), [("auc", 1), ("top1_error", -1), ("loss", -1), ("loss_scale", 0), ("lr", 0)]
)
def test_which_way_a_metric_improves(name, better):
    assert direction(name) == better
