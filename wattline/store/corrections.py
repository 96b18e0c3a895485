"""Turns format 2's plotted numbers, and corrections of series, into rules of a file's mapping.

Format 2 names a kind of line by its words, with `#` for each number and `0` for the digits in a
word, as in `flux is # after # steps`. To tell `top1` from `top5`, it may end in ` (top5)`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wattline.analysis.files.source import Source
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import PlottedNumber, SeriesCorrection
from wattline.data_loaders.mapping.reading import Curve, FileReading, Origin
from wattline.data_loaders.mapping.rules import LineRule, Mapping, combined
from wattline.data_loaders.names import SPLIT_WORDS, tidy, words
from wattline.data_loaders.text.masking import without_ids
from wattline.store.run import RunFile

# How format 2 cut a line: bars, times and paths are skipped, group 1 is a number, and 2 a word.
_TOKEN = re.compile(
    r"\d+%\|[^|]*+\| *+\S++ \[[^,\]]*+(?:, *[\d.?]+ ?[\w/]+)?"
    r"|\d+:\d+:\d+(?:\.\d+)?|\d+:\d+(?![.\d])|\d+-\d+-\d+|\d+/\d+/\d+"
    r"|(?:[.~]{0,2}(?<![\w)\]])/|https?://)[A-Za-z_.][^\s,'\"]*+"
    r"|(?<![\w./=-])[\w./=-]{1,200}\.(?:py|pth?|ckpt|bin|tar|pkl|h\d+|png|jpg|json|txt)\b(?::\d+)?"
    r"|((?:(?<!\w)[-+])?(?:\d+(?:,\d+)*(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+)?"
    r"|(?:(?<!\w)-)?(?i:nan|inf)\b)"
    r"|((?i:epoch|step|iter)(?=\d)|[^\W\d]++(?:[^\W\d]++|@[\d.]*+|\d++(?!\.\d))*+)"
)


def as_rules(
    files: Sequence[RunFile], read: Callable[[RunFile], Source]
) -> list[tuple[RunFile, RunFile]]:
    """Return each of a run's files that changes, as it is and as it is to be.

    What finds no number, as while its file is missing, stays for the next time.
    """
    converted = [_converted(file, read) for file in files]
    # `--set` gives a correction to all the files, also to those that lack its series.
    used = {
        correction
        for old, new in zip(files, converted, strict=True)
        for correction in set(old.choices.series or ()) - set(new.series or ())
    }
    changed = []
    for file, choices in zip(files, converted, strict=True):
        if read(file).written_at:
            series = tuple(it for it in choices.series or () if it not in used)
            left = replace(choices, series=series or None)
            changed.append(
                (file, replace(file, choices=left, unconverted=bool(left.plots or series)))
            )
    return [(old, new) for old, new in changed if old != new]


def _converted(file: RunFile, read: Callable[[RunFile], Source]) -> Choices:
    own = file.choices.mapping or Mapping()

    def reading() -> FileReading:
        choices = replace(file.choices, mapping=own, series=None)
        return read(replace(file, choices=choices)).parsed.reading or FileReading([], [])

    before = reading()
    plots = {it: tuple(_plotted(it, before)) for it in file.choices.plots or ()}
    own = combined([own, *map(Mapping, plots.values())])
    curves = reading().curves  # a plotted number may have been corrected too
    series = {it: tuple(_corrected(it, curves, file.growing)) for it in file.choices.series or ()}
    return replace(
        file.choices,
        mapping=combined([own, *map(Mapping, series.values())]) or None,
        plots=tuple(it for it, rules in plots.items() if not rules) or None,
        series=tuple(it for it, rules in series.items() if not rules) or None,
    )


def _plotted(plot: PlottedNumber, reading: FileReading) -> Iterator[LineRule]:
    wanted, _, word = plot.kind.removesuffix(")").partition(" (")
    named = tidy(plot.name)
    split = named.split if SPLIT_WORDS.keys() & words(plot.name) else None
    for line in reading.lines:
        example = line.template.example
        tokens = [it for it in _TOKEN.finditer(without_ids(example)) if it.lastindex]
        kind = re.sub(r"\d+", "0", " ".join(it[2] or "#" for it in tokens))
        # The two readers may differ on where a logger's name ends, so numbers count from the end.
        shorter, longer = sorted((f" {kind}", f" {wanted}"), key=len)
        numbers, back = [it for it in tokens if it[1]], wanted.count("#") - plot.index
        if longer.endswith(shorter) and 2 * len(shorter) > len(longer) and back <= len(numbers):
            for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
                if word in example and spelled.span[0] < numbers[-back].end() <= spelled.span[1]:
                    edit = Origin(line, number).edit(role="curve", name=named.name, split=split)
                    yield replace(edit, split="train" if line.split == "ignore" else None)


def _selected(correction: SeriesCorrection, curves: list[Curve], growing: bool) -> list[Curve]:
    """Return the curves that a correction selects, or else the one that it most likely meant.

    The reader that named its series may have chosen other words, another split or another `per`.
    """
    found = [it for it in curves if correction.selects(it.name, it.series_split, it.per)]
    parts = re.fullmatch(
        r"(?s)(?:(train|eval)/)?(.*?)(?:_\d)?(?:/(step|epoch))?", correction.series
    )
    if found or not parts or (growing and not parts[3]):  # then its series may be yet to come
        return found
    wanted = set(words(tidy(parts[2]).name))

    def likeness(curve: Curve) -> tuple[bool, ...]:
        (line, number), own = curve.origins[0], set(words(tidy(curve.name).name))
        near = own.union(words(line.template.text), words(number.label))
        same = curve.series_split == parts[1], curve.per == parts[3]
        return bool(own & wanted) and wanted <= near, own == wanted, *same

    return [it for it in sorted(curves, key=likeness, reverse=True)[:1] if likeness(it)[0]]


def _corrected(change: SeriesCorrection, curves: list[Curve], growing: bool) -> Iterator[LineRule]:
    said = {"name": change.rename, "better": change.better, "main": change.main}
    for curve in _selected(change, curves, growing):
        split = curve.split if change.split == curve.series_split else change.split
        for origin in curve.origins:
            yield origin.edit(role="ignore" if change.hide else None, split=split, **said)
