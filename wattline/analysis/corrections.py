"""Applies the user's corrections to a run's metrics: names, splits, directions, what is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from wattline.analysis.resume import Chain
from wattline.analysis.source import Source
from wattline.data_loaders.corrections import DIRECTIONS, correction_for
from wattline.data_loaders.names import direction

if TYPE_CHECKING:
    from wattline.analysis.timeline import Metric, Timeline


def corrected(metrics: Sequence["Metric"], chains: Sequence[Chain]) -> list["Metric"]:
    """Return the metrics as the user wants them, hidden ones included."""
    changed = [_corrected(metric, files_of(metric, chains)) for metric in metrics]
    if not any(metric.correction for metric in changed):
        return changed
    # Series that share a chart row are one measure, so they share a direction.
    directions: dict[str, int] = {}
    for metric in changed:
        if metric.correction and metric.correction.better:
            directions[metric.row] = DIRECTIONS[metric.correction.better]
        elif not metric.direction and (before := direction(metric.id_as_read.name)):
            directions.setdefault(metric.row, before)  # a new name that says nothing keeps it
    changed = [replace(it, chosen_direction=directions.get(it.row)) for it in changed]
    return list(_with_distinct_ids(changed))


def files_of(metric: "Metric", chains: Sequence[Chain]) -> list[Source]:
    """Return a metric's file, with those that it resumes or is resumed by."""
    chain = next((it for it in chains if metric.placement in it), [metric.placement])
    return [placement.source for placement in chain]


def _corrected(metric: "Metric", files: list[Source]) -> "Metric":
    name, split, per, _ = metric.id
    if not (corrections := [it for source in files for it in source.corrections]):
        return metric
    if not (correction := correction_for(corrections, name, split, per)).changes:
        return metric
    return replace(
        metric,
        id=metric.id._replace(name=correction.rename or name, split=correction.split or split),
        split_guessed=metric.split_guessed and not correction.split,
        correction=correction,
        original_id=metric.id,
    )


def _with_distinct_ids(metrics: list["Metric"]) -> Iterator["Metric"]:
    """Number a series that a correction has made the twin of another in its file."""
    taken = {(it.placement, it.id) for it in metrics if it.id == it.id_as_read and not it.hidden}
    for metric in metrics:
        identity, number = metric.id, 1
        if identity != metric.id_as_read and not metric.hidden:
            while (metric.placement, identity) in taken:
                number += 1
                identity = identity._replace(name=f"{metric.id.name}_{number}")
            taken.add((metric.placement, identity))
        yield replace(metric, id=identity)


def correction_warnings(timeline: "Timeline") -> Iterator[str]:
    """Warn of corrections that have no effect, such as a misspelled name in `--set`."""
    sources = [source for source in timeline.sources if source.corrections]
    metrics = timeline.file_metrics if sources else []
    if not any(source.growing for source in sources):
        ids = [metric.id_as_read for metric in metrics]
        unmatched = (
            correction.series
            for source in sources
            for correction in source.corrections
            if not any(correction.selects(it.name, it.split, it.per) for it in ids)
        )
        for series in dict.fromkeys(unmatched):
            names = ", ".join(list(dict.fromkeys(it.name for it in ids))[:10]) or "none"
            yield f"There is no series “{series}” to correct. The run has: {names}."
    for name in dict.fromkeys(it.id.name for it in metrics if it.main and not it.direction):
        yield f"{name} cannot be the main score until you say whether higher or lower is better."
