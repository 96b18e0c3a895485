"""Turns format 2's plotted numbers, and corrections of series, into rules of a file's mapping.

Format 2 names a template by its words, with `#` for each number and `0` for the digits in a
word, as in `flux is # after # steps`. To tell `top1` from `top5`, it may end in ` (top5)`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wattline.analysis.files.source import Source
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import PlottedNumber, SeriesCorrection
from wattline.data_loaders.mapping.reading import Curve, FileReading, Origin
from wattline.data_loaders.mapping_rules import LineRule, Mapping, combined
from wattline.data_loaders.names import SPLIT_WORDS, tidy, words
from wattline.data_loaders.text.masking import without_ids
from wattline.store.runs.stored_run import RunFile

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

    A file that is missing stays as it is, and so does a plot that finds no number.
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
        source = read(file)
        if source.parsed.reading or not source.error:
            # A correction with no effect is warned of, until the user has answered on the card.
            is_kept = file.unconverted or file.growing
            series = tuple(it for it in choices.series or () if is_kept and it not in used)
            left = replace(choices, series=series or None)
            changed.append((file, replace(file, choices=left, unconverted=bool(left.plots))))
    return [(old, new) for old, new in changed if old != new]


def _converted(file: RunFile, read: Callable[[RunFile], Source]) -> Choices:
    own = file.choices.mapping or Mapping()

    def reading() -> FileReading:
        choices = replace(file.choices, mapping=own, series=None)
        return read(replace(file, choices=choices)).parsed.reading or FileReading([], [])

    before = reading()
    plots = {it: tuple(_plotted(it, before)) for it in file.choices.plots or ()}
    own = combined([own, *map(Mapping, plots.values())])
    # A plotted number may have been corrected too, so the file is read again.
    series = _selected(file, reading())
    rules = [rule for change in series for it in series[change] for rule in it.edits(change)]
    return replace(
        file.choices,
        mapping=combined([own, Mapping(tuple(rules))]) or None,
        plots=tuple(it for it, rules in plots.items() if not rules) or None,
        series=tuple(it for it, curves in series.items() if not curves) or None,
    )


def _plotted(plot: PlottedNumber, reading: FileReading) -> Iterator[LineRule]:
    wanted, _, word = plot.kind.removesuffix(")").partition(" (")
    named = tidy(plot.name)
    split = named.split if SPLIT_WORDS.keys() & words(plot.name) else None
    for line in reading.lines:
        example = line.template.example
        tokens = [it for it in _TOKEN.finditer(without_ids(example)) if it.lastindex]
        worded = re.sub(r"\d+", "0", " ".join(it[2] or "#" for it in tokens))
        # The two readers may differ on where a logger's name ends, so numbers count from the end.
        shorter, longer = sorted((f" {worded}", f" {wanted}"), key=len)
        numbers, back = [it for it in tokens if it[1]], wanted.count("#") - plot.index
        if longer.endswith(shorter) and 2 * len(shorter) > len(longer) and back <= len(numbers):
            for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
                if word in example and spelled.span[0] < numbers[-back].end() <= spelled.span[1]:
                    edit = Origin(line, number).edit(role="curve", name=named.name, split=split)
                    yield replace(edit, split="train" if line.split == "ignore" else None)


def _selected(file: RunFile, reading: FileReading) -> dict[SeriesCorrection, list[Curve]]:
    """Return the curves that each correction selects. One of format 2 may be a near match."""
    corrections = file.choices.series or ()
    found = {one: [it for it in reading.curves if it.is_named_by(one)] for one in corrections}
    # The reader that named a series may have drawn a number that this one leaves out.
    others = [Origin(line, it) for line in reading.lines for it in line.numbers if it.changes]
    free = [*reading.curves, *(Curve([it], it[1].label) for it in others if it[1].role == "ignore")]
    for change in corrections if file.unconverted else ():
        # In a growing log, what `--set` names may be yet to come.
        if not found[change] and (not file.growing or change.series.endswith(("/step", "/epoch"))):
            taken = {it for other in found if other.series != change.series for it in found[other]}
            ranked = [(_likeness(change.series, it), it) for it in free if it not in taken]
            likeness, curve = max(ranked, key=lambda it: it[0], default=((False,), None))
            found[change] = [curve] if curve and likeness[0] else []
    return found


def _likeness(selector: str, curve: Curve) -> tuple[bool, ...]:
    """Return a key to sort by, which starts with whether the curve can be that series at all.

    The reader that named the series may have chosen other words, another split or another `per`.
    """
    parts = re.fullmatch(r"(?s)(?:(train|eval)/)?(.*?)(?:/(step|epoch))?", selector)
    split, name, per = parts.groups() if parts else ("", "", "")
    wanted, own = (set(words(tidy(it).name)) for it in (name, curve.name))
    line, number = curve.origins[0]
    near = own.union(words(line.template.text), words(number.label))
    # `valid_loss` was the name of a second series, beside one called `loss`.
    is_first = curve.name == tidy(name).name != name.lower() and curve.split != "test"
    fits = bool(own & wanted) and wanted <= near and not (is_first and number.curve)
    same = curve.name == name.lower(), own == wanted, (curve.split == "test") == ("test" in name)
    return fits, *same, number.curve is not None, curve.series_split == split, curve.per == per
