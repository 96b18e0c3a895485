"""Converts places on the timeline to a form that can be stored, and back.

A place on the timeline counts from the earliest file, so it changes when files come and go. What is
stored is therefore a time on a file's own clock, such as 10:01:14 in `gpu.csv`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.clocks.links import unshifted_origin_s
from wattline.analysis.files.source import Source
from wattline.columns.arrays import even_rows
from wattline.columns.curve import place
from wattline.columns.series import Key

MAX_FILES = 6  # that one moment or offset is tied to
SAMPLED_ROWS = 4096


@dataclass(frozen=True)
class FileTime:
    """A time on one file's own clock, or a step of a file that has no clock."""

    file: str
    value: float
    key: Key = "time_s"


@dataclass(frozen=True)
class Moment:
    """A moment of a run that keeps its meaning when files are added or removed.

    It holds that moment's time in several files, and uses the first that the run still has.
    """

    times: tuple[FileTime, ...]

    @classmethod
    def of(cls, alignment: Alignment, at: float) -> "Moment":
        """Return the moment at a place on the timeline. Files that cover it are listed first."""
        ranked = []
        for placement in alignment.placements:
            key, value = _key(placement), float(placement.scale.back(np.array([at]))[0])
            start, end = placement.source.span_s
            covers = key == "time_s" and start <= value <= end
            if np.isfinite(value):
                time = FileTime(placement.source.name, value, key)
                if placement.parsed.estimated_clock:  # an added file may replace it
                    key = _step_key(placement.source)
                    time = FileTime(time.file, _convert(placement.source, time, key) or 0.0, key)
                ranked.append(((placement.loose, not covers), time))
        ranked.sort(key=lambda pair: pair[0])
        return cls(tuple(time for _, time in ranked[:MAX_FILES]))

    def renamed(self, names: Mapping[str, str]) -> "Moment":
        """Return it for another run, which has some of its files under these new names."""
        kept = (it for it in self.times if it.file in names)
        return Moment(tuple(replace(it, file=names[it.file]) for it in kept))

    def on(self, alignment: Alignment) -> float | None:
        """Return the moment's place on a timeline, or None if none of its files can tell."""
        placements = {placement.source.name: placement for placement in alignment.placements}
        for time in self.times:
            found = placements.get(time.file)
            if found and (value := _convert(found.source, time, _key(found))) is not None:
                return place(found.scale, value)
        # Its files are gone, but one that replaces them may cover the same time.
        for time in self.times:
            for placement in alignment.placements:
                start, end = placement.source.span_s
                if time.key == placement.key == "time_s" and start <= time.value <= end:
                    return place(placement.scale, time.value)
        return None


def _key(placement: Placement) -> Key:
    return placement.key or _step_key(placement.source)


def _step_key(source: Source) -> Key:
    longest = max(source.parsed.series.values(), key=len, default=None)
    return longest.step_key if longest else "step"


def _convert(source: Source, time: FileTime, key: Key) -> float | None:
    """Convert a place in a file from one key to another, such as from a step to a line number."""
    if key == time.key:
        return time.value
    for series in sorted(source.parsed.series.values(), key=len, reverse=True):
        if all(each == "point" or series.has(each) for each in (key, time.key)):
            rows = even_rows(len(series), SAMPLED_ROWS)
            known = np.maximum.accumulate(series.keys(time.key)[rows])
            return float(np.interp(time.value, known, series.keys(key)[rows]))
    return None


def can_shift(alignment: Alignment, placement: Placement) -> bool:
    """Whether an offset can apply: the file and the anchor both need times of their own."""
    anchor = alignment.placements[0]
    timed = all(p.key == "time_s" and p.parsed.timed for p in (anchor, placement))
    return timed and placement is not anchor


def current_shift_s(alignment: Alignment, placement: Placement) -> float:
    """Return how far a file has been moved from where its stamps would put it."""
    anchor = alignment.placements[0]
    unshifted_s = unshifted_origin_s(placement.source, anchor.source)
    return place(placement.scale, unshifted_s) - place(anchor.scale, anchor.source.span_s[0])


def offset_for(placements: Sequence[Placement], source: Source, shift_s: float) -> dict[str, float]:
    """Return the `Offset` to store so that a file is shifted by `shift_s`.

    `placements` must begin with the anchor, as an alignment's do.
    """
    anchor = placements[0]
    own_s = unshifted_origin_s(source, anchor.source) - shift_s
    at = np.array([place(anchor.scale, anchor.source.span_s[0])])
    others = [p for p in placements if p.source is not source and p.key == "time_s"]
    steady = [p for p in others if not (p.loose or p.shifted)]
    return {p.source.name: float(p.scale.back(at)[0]) - own_s for p in steady[:MAX_FILES]}
