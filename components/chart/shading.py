"""The train and eval bands behind a view, at the detail that it can show, and their key."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wattline.analysis.kinds import KINDS, SHADED
from wattline.analysis.phases.blocks import NO_SPANS, OTHER, Spans, innermost, join
from wattline.analysis.timeline import TiedSources, Timeline
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Figure, Json, box, key_trace, packed
from wattline.components.chart.palette import BANDS, CARD, SPLITS

BUCKETS_PER_BLOCK = 1.5  # with less room than this, stripes are drawn instead of blocks
BUCKETS_PER_STRIPE = 5
MIN_BAND_PX = 0.75
BUCKETS_PER_INTERVAL = 2.5


def add_shading(figure: Figure, buckets: ViewBuckets) -> None:
    """Shades the rows, and lists each group's bands in the figure's `meta` for the tooltip."""
    figure.meta["phases"] = []
    rows = zip(figure.rows, figure.domains, figure.meta["rows"], strict=True)
    for group, members in groupby(rows, key=lambda member: member[0].group):
        _, domains, row_metas = zip(*members, strict=True)
        if group is None or not group.phases:
            continue
        (bands, striped), (named, single) = _bands(buckets, group), _intervals(buckets, group)
        ends = np.maximum(bands.ends, figure.x_at(figure.px(bands.starts) + MIN_BAND_PX))
        _fill(figure, "bands", bands._replace(ends=ends), domains[-1][0], domains[0][1])
        if len(single.starts) > len(bands.starts):
            _fill(figure, "intervals", single, domains[-1][0], domains[0][1])
        for row in row_metas:
            row["phases"] = len(figure.meta["phases"])
        names = [phase.name for phase in group.phases]
        spans = {"bands": _listed(bands, KINDS), "named": _listed(named, names), "striped": striped}
        basis = "estimated" if group.estimated else "inferred" * group.inferred
        figure.meta["phases"].append(spans | {"basis": basis})
    if figure.meta["phases"]:
        headers = zip(figure.domains, np.divide(figure.headers_px, figure.inner_px), strict=True)
        path = "".join(box(0, 1, top, top + header) for (_, top), header in headers)
        figure.add_path("headers", path, fillcolor=CARD, layer="below", xref="paper")


def _fill(figure: Figure, name: str, spans: Spans, bottom: float, top: float) -> None:
    for label, kind in enumerate(SHADED):
        starts, ends, _ = (it.tolist() for it in spans.take(spans.labels == label))
        path = "".join(box(*band, bottom, top) for band in zip(starts, ends, strict=True))
        figure.add_path(name + kind, path, fillcolor=BANDS[kind], layer="below")


def _listed(spans: Spans, names: Sequence[str]) -> Json:
    return dict(zip(spans._fields, map(packed, spans), strict=True)) | {"names": list(names)}


def _bands(buckets: ViewBuckets, group: TiedSources) -> tuple[Spans, bool]:
    """Returns the blocks of train and eval, labelled by index into KINDS.

    If they are too many, it returns stripes that show each kind's share of a few pixels, and True.
    """
    start, end = buckets.edges(group)[[0, -1]]
    blocks = [group.phase_totals.blocks[kind] for kind in SHADED]
    rows = [of_kind.rows(start, end) for of_kind in blocks]
    if sum(map(_length, rows)) * BUCKETS_PER_BLOCK > buckets.count:
        return _stripes(buckets, group), True
    parts = [
        Spans(of_kind.starts_s[kept], of_kind.ends_s[kept], np.full(_length(kept), label))
        for label, (of_kind, kept) in enumerate(zip(blocks, rows, strict=True))
    ]
    return _on_axis(join(parts), buckets, group), False


def _intervals(buckets: ViewBuckets, group: TiedSources) -> tuple[Spans, Spans]:
    """Returns the innermost phase at each place, and each interval of train or eval by itself.

    The first are labelled by index into `group.phases`. Both are empty until the view is close.
    """
    start, end = buckets.edges(group)[[0, -1]]
    rows = [phase.rows(start, end) for phase in group.phases]
    if sum(map(_length, rows)) * BUCKETS_PER_INTERVAL > buckets.count:
        return NO_SPANS, NO_SPANS
    parts = [phase.spans(rows[label], label) for label, phase in enumerate(group.phases)]
    named = join(parts).outermost_first()
    kinds = np.array([KINDS.index(phase.kind) for phase in group.phases], np.int64)[named.labels]
    spans = named._replace(labels=kinds).take(kinds != OTHER)
    leaves = spans.take(spans.ends <= np.append(spans.starts[1:], np.inf))
    return _on_axis(innermost(named), buckets, group), _on_axis(leaves, buckets, group)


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


class KeyEntry(NamedTuple):
    label: str
    swatch: str = ""  # the classes of its swatch on the page. A remark has none.
    why: str | None = None

    def trace(self) -> Json:
        """Returns this entry for the legend of a saved picture."""
        color = SPLITS.get(self.swatch.rpartition(" ")[2], CARD)
        return key_trace(self.label, color, "square" if "band" in self.swatch else "line-ns-open")


def phase_key(timeline: Timeline) -> list[KeyEntry]:
    shaded = [group for group in timeline.groups if group.shaded]
    key = [
        KeyEntry(kind.capitalize(), f"band {kind}")
        for kind in SHADED
        if any(len(group.phase_totals.blocks[kind]) for group in shaded)
    ]
    if inferred := [group for group in shaded if group.inferred]:
        whose = "" if len(inferred) == len(shaded) else " for the log"
        if any(group.estimated for group in inferred):
            why = "Worked out from the durations that the log states"
            key.append(KeyEntry(f"estimated{whose}", why=why))
        else:
            why = "Worked out from the times of the log's lines"
            key.append(KeyEntry(f"inferred{whose}", why=why))
    if any(len(group.eval_marks.at) for group in timeline.groups):
        why = "The log says when it ended, but not how long it took"
        beside_bands = any(entry.label == "Eval" for entry in key)
        label = "Eval, length unknown" if beside_bands else "Evaluation"
        key.insert(0, KeyEntry(label, "line eval", why))
    return key
