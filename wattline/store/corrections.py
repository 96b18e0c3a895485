"""Stores the user's corrections with a run, and applies them to runs with the same kind of line."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from wattline.analysis.corrections import files_of
from wattline.analysis.timeline import Metric, Timeline
from wattline.data_loaders.corrections import PlottedNumber, SeriesCorrection, selector
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.text.block import LineBlock
from wattline.data_loaders.text.line_kinds import split_line
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.library import Library, OpenedRun
from wattline.store.log_text import open_log

MAX_PLOTS = 100


def plot(library: Library, opened: OpenedRun, number: PlottedNumber) -> bool:
    """Plot a number in each of a run's files that leaves it unread. Return whether any does."""
    paths = [
        source.name
        for source in opened.timeline.sources
        for lines in (source.preview.unread if source.preview else ())
        if lines.kind == number.kind and any(it.index == number.index for it in lines.numbers)
    ]
    if not paths:
        return False
    with library.runs.edit(opened.run.id) as run:
        for file in map(run.file, paths):
            plots = _without(file.choices.plots, number.kind, number.index)
            if len(plots) >= MAX_PLOTS:
                raise StoreError(f"At most {MAX_PLOTS} numbers of one file can be plotted by hand.")
            if any(it.name.casefold() == number.name.casefold() for it in plots):
                raise StoreError(f"Another number is already plotted as {number.name}.")
            file.choices = replace(file.choices, plots=(*plots, number))
    return True


def unplot(library: Library, run_id: str, path: str, kind: str, index: int) -> None:
    with library.runs.edit(run_id) as run:
        file = run.file(path)
        file.choices = replace(
            file.choices, plots=_without(file.choices.plots, kind, index) or None
        )


def _without(
    plots: tuple[PlottedNumber, ...] | None, kind: str, index: int
) -> tuple[PlottedNumber, ...]:
    return tuple(it for it in plots or () if (it.kind, it.index) != (kind, index))


def plot_elsewhere(library: Library, run_id: str, number: PlottedNumber) -> int:
    """Plot the number in each other run that leaves it unread. Return how many runs those are."""
    changed = 0
    for other in _other_runs(library, run_id):
        with suppress(StoreError):
            changed += plot(library, other, number)
    return changed


def selector_of(metric: Metric) -> str:
    return selector(*metric.id_as_read[:3])


def first_line(metric: Metric) -> int | None:
    """Return the first line of a metric's own file that gave it a point."""
    series = metric.placement.source.parsed.series[metric.id_as_read]
    return int(series.keys("line")[0]) if series.has("line") else None


def find_series(timeline: Timeline, path: str, series: str) -> Metric:
    for metric in timeline.all_metrics:
        if (metric.placement.source.name, selector_of(metric)) == (path, series):
            return metric
    raise NotFoundError("This run has no such series.")


def correct(library: Library, opened: OpenedRun, metric: Metric, new: SeriesCorrection) -> None:
    """Replace all the corrections of one series by `new`."""
    paths = {source.name for source in files_of(metric, opened.timeline.chains)}
    row = (new.rename or metric.id_as_read.name).lower()
    with library.runs.edit(opened.run.id) as run:
        for file in run.present:
            own = [
                it for it in opened.timeline.file_metrics if it.placement.source.name == file.path
            ]
            # `--set` can select several series at once. Here each gets a correction of its own.
            kept = {
                it.series: it
                for it in file.choices.series or ()
                if not any(it.selects(*each.id_as_read[:3]) for each in own)
            }
            for each in own:
                if old := each.correction:
                    same_measure = each.row == row and new.better != _better(metric)
                    kept[old.series] = replace(old, better=None) if same_measure else old
            if new.main:
                kept = {series: replace(it, main=None) for series, it in kept.items()}
            if file.path in paths:
                kept[new.series] = new
            series = tuple(it for it in kept.values() if it.changes)
            file.choices = replace(file.choices, series=series or None)


def _better(metric: Metric) -> str | None:
    return metric.correction.better if metric.correction else None


def correct_elsewhere(
    library: Library, opened: OpenedRun, metric: Metric, new: SeriesCorrection
) -> int:
    """Correct each other run that reads this series from the same kind of line. Return how many."""
    kinds, changed = _kinds_of_line(library, opened, metric), 0
    for other in _other_runs(library, opened.run.id):
        twins = {
            it.placement.source.name: it
            for it in other.timeline.all_metrics
            if selector_of(it) == new.series and kinds & _kinds_of_line(library, other, it)
        }
        with suppress(StoreError):
            for twin in twins.values():
                correct(library, library.open(other.run.id), twin, new)
            changed += bool(twins)
    return changed


def _kinds_of_line(library: Library, opened: OpenedRun, metric: Metric) -> set[str]:
    """Return the kinds of the line that gave a series' first point, or a table's format."""
    from wattline.data_loaders.text.grammar import read_shape  # slow to import

    source, line = metric.placement.source, first_line(metric)
    if line and not source.parsed.info.preview.columns:
        file = opened.run.file(source.name)
        with suppress(LoadError, OSError), open_log(library, opened.run.id, file) as text:
            for raw in text.lines(line, 1).values():
                layouts = map(read_shape, LineBlock(raw + b"\n", 1).shapes)
                return {split_line(it.shape, it.body)[0] for it in layouts} - {""}
    return {source.parsed.info.format}


def _other_runs(library: Library, run_id: str) -> Iterator[OpenedRun]:
    for other_id in library.runs.ids():
        if other_id != run_id:
            try:
                opened = library.open(other_id)
            except StoreError:  # it is deleted or damaged
                continue
            yield opened
