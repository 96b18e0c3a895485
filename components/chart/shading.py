"""The train and eval bands behind one view, at the detail that its width can show."""

from dataclasses import dataclass

import numpy as np

from wattline.analysis.kinds import KINDS, SHADED
from wattline.analysis.phases.blocks import NO_SPANS, OTHER, Spans, innermost, join
from wattline.analysis.timeline import TiedSources
from wattline.components.chart.buckets import ViewBuckets

BUCKETS_PER_BLOCK = 1.5  # with less room than this, stripes are drawn instead of blocks
BUCKETS_PER_STRIPE = 5
BUCKETS_PER_INTERVAL = 2.5


@dataclass(frozen=True)
class Shading:
    """The stretches of the x axis to shade. A span's label is its kind's index in KINDS."""

    bands: Spans
    striped: bool  # the bands are not blocks: they show each kind's share of a few pixels
    intervals: Spans  # each interval by itself, once the view is close enough
    named: Spans  # the innermost phase at each place, labelled by index into `group.phases`


def shade(buckets: ViewBuckets, group: TiedSources) -> Shading:
    start, end = buckets.edges(group)[[0, -1]]
    blocks = [group.phase_totals.blocks[kind] for kind in SHADED]
    rows = [of_kind.rows(start, end) for of_kind in blocks]
    if striped := sum(map(_length, rows)) * BUCKETS_PER_BLOCK > buckets.count:
        bands = _stripes(buckets, group)
    else:
        bands = join(
            [
                Spans(of_kind.starts[kept], of_kind.ends[kept], np.full(_length(kept), label))
                for label, (of_kind, kept) in enumerate(zip(blocks, rows, strict=True))
            ]
        )
        bands = _on_axis(bands, buckets, group)
    intervals = named = NO_SPANS
    rows = [phase.rows(start, end) for phase in group.phases]
    if sum(map(_length, rows)) * BUCKETS_PER_INTERVAL <= buckets.count:
        parts = [
            phase.spans(kept, label)
            for label, (phase, kept) in enumerate(zip(group.phases, rows, strict=True))
        ]
        spans = join(parts).outermost_first()
        named = _on_axis(innermost(spans), buckets, group)
        kinds = np.array([KINDS.index(phase.kind) for phase in group.phases], np.int64)
        spans = spans._replace(labels=kinds[spans.labels])
        spans = spans.take(spans.labels != OTHER)
        leaves = spans.take(spans.ends <= np.append(spans.starts[1:], np.inf))
        if len(leaves.starts) > len(bands.starts):
            intervals = _on_axis(leaves, buckets, group)
    return Shading(bands, striped, intervals, named)


def _length(rows: slice) -> int:
    return int(rows.stop - rows.start)


def _on_axis(spans: Spans, buckets: ViewBuckets, group: TiedSources) -> Spans:
    starts, ends = (buckets.axis.to_x(times, group) for times in (spans.starts, spans.ends))
    visible = (ends >= buckets.start) & (starts <= buckets.end)
    starts, ends = np.clip([starts, ends], buckets.start, buckets.end)
    return Spans(starts, ends, spans.labels).take(visible)


def _stripes(buckets: ViewBuckets, group: TiedSources) -> Spans:
    edges = np.append(buckets.edges(group)[:-1:BUCKETS_PER_STRIPE], buckets.edges(group)[-1])
    x = buckets.axis.to_x(edges, group)
    starts, parts = x[:-1], []
    for label, kind in enumerate(SHADED):
        seconds = np.diff(group.phase_totals.blocks[kind].seconds(edges))
        share = seconds / np.maximum(np.diff(edges), 1e-9)
        ends = starts + share * np.diff(x)
        parts.append(Spans(starts, ends, np.full(len(starts), label)).take(share > 1e-6))
        starts = ends
    return join(parts)
