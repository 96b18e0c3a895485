"""Brings a run from format 1 to format 2.

Format 1 counted offsets and notes from whichever file came first. Tying them to the files' own
times needs those files parsed, so it is done when the run is first opened.
"""

from collections.abc import Mapping, Sequence

from wattline.analysis.clocks.alignment import Alignment, Placement, align, choose_anchor
from wattline.analysis.clocks.links import overlapping_shift, unshifted_origin_s
from wattline.analysis.clocks.moments import offset_for
from wattline.analysis.files.source import Source
from wattline.columns.curve import LinearScale
from wattline.store.runs.stored_run import StoredRun

MAX_OFFSET_S = 100 * 365 * 86_400.0  # format 1 took any number


def tie_to_files(run: StoredRun, sources: Mapping[str, Source]) -> None:
    """Convert a run's offsets and notes in place. `sources` has its removed files too.

    While a file that they depend on is missing, the offsets are converted only for now: format 1's
    values stay, and the next call starts from them again.
    """
    if run.format_1_files is None:
        return
    offsets_s = {
        file.path: file.offset_s
        for file in run.files
        if file.offset_s is not None and abs(file.offset_s) < MAX_OFFSET_S
    }
    shown = [sources[path] for path in run.format_1_files if path in sources]
    alignment = _format_1_alignment(shown, offsets_s, run.origin_s)
    anchor = alignment.placements[0].source if alignment.unit == "seconds" else None
    for file in run.files:
        source = sources.get(file.path)
        if anchor and source and source is not anchor and file.path in offsets_s and _timed(source):
            stamped_after_s = source.span_s[0] - unshifted_origin_s(source, anchor)
            shift_s = offsets_s[file.path] - stamped_after_s
            file.offset = offset_for(alignment.placements, source, shift_s)
    timed = {path for path, source in sources.items() if _timed(source)}
    missing = any(not source.written_at for source in sources.values())
    if missing or (offsets_s and (len(timed) < 2 or offsets_s.keys() - timed)):
        return
    for note in run.notes:
        if note.moment is None:
            note.tie_to(alignment)
    for file in run.files:
        file.offset_s = None
    run.format_1_files = None


def _timed(source: Source) -> bool:
    return source.parsed.timed and source.parsed.span_s is not None


def _format_1_alignment(
    sources: Sequence[Source], offsets_s: Mapping[str, float], origin_s: float | None
) -> Alignment:
    """Place the files that were tied by time as format 1 did, when any overlap was believed."""
    if not any(map(_timed, sources)):
        return align(sources, {})
    anchor = choose_anchor([source for source in sources if _timed(source)], {})
    origins_s = {anchor: anchor.span_s[0]}  # each file's own time at the anchor's start
    others = [source for source in sources if _timed(source) and source is not anchor]
    origins_s |= {s: s.span_s[0] - offsets_s[s.name] for s in others if s.name in offsets_s}
    while shifts := [
        (source, origins_s[other] - shift[0])
        for source in others
        if source not in origins_s
        for other in origins_s
        if (shift := overlapping_shift(source, other, may_continue=True))
    ]:
        origins_s.update(shifts[:1])  # one file at a time, as format 1 did
    zero = min(source.span_s[0] - own_s for source, own_s in origins_s.items())
    zero = zero if origin_s is None else origin_s - origins_s[anchor]
    placements = []
    for source, own_s in origins_s.items():
        shifted = source.name in offsets_s and source is not anchor
        placements.append(Placement(source, "clock", LinearScale(own_s, -zero), shifted=shifted))
    return Alignment(placements, "seconds")
