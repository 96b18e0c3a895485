"""Samples the stretches of train, eval and other, so that work does not grow with their number."""

from collections.abc import Iterator

import numpy as np

from wattline.analysis.kinds import SHADED
from wattline.analysis.timeline import TiedSources
from wattline.columns.arrays import rise_between, spread_rows
from wattline.columns.column import Floats

MAX_BLOCKS = 512  # of a kind; these stand for the rest


def sample_pieces(
    group: TiedSources, start: float, end: float, max_blocks: int = MAX_BLOCKS
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield a sample of each kind's stretches in a range.

    For each stretch there are its two edges, how many stretches it represents, and that number
    times the share of it that has readings.
    """
    pieces = []
    for kind in SHADED:
        blocks = group.phase_totals.blocks[kind]
        touching = blocks.rows(start, end)
        rows = spread_rows(range(touching.start, touching.stop), max_blocks)
        weights = np.full(len(rows), (touching.stop - touching.start) / max(len(rows), 1))
        starts, ends = (np.clip(own[rows], start, end) for own in (blocks.starts, blocks.ends))
        pieces.append((starts, ends, weights))
    # "Other" begins where the range does, and where each block ends.
    starts = np.concatenate([[start], *(ends for _, ends, _ in pieces)])
    ends = np.full(len(starts), end)
    for blocks in group.phase_totals.blocks.values():
        rows = np.searchsorted(blocks.ends, starts, "right")
        later = rows < len(blocks)
        ends[later] = np.clip(blocks.starts[rows[later]], starts[later], ends[later])
    pieces.append((starts, ends, np.concatenate([[1.0], *(piece[2] for piece in pieces)])))
    for starts, ends, weights in pieces:
        edges = np.stack([starts, ends])
        covered_s = rise_between(group.meter.covered_s, edges)
        yield edges, weights, weights * covered_s / np.maximum(ends - starts, 1e-9)
