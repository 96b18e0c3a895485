"""Tells which reading options files had a use for, so that none is silently ignored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wattline.analysis.files.source import Source
from wattline.data_loaders.choices import COLUMN_ROLES, NO_COLUMN, Choices
from wattline.data_loaders.mapping.formats import marks_of
from wattline.data_loaders.mapping_rules import template_key
from wattline.data_loaders.names import tidy
from wattline.data_loaders.preview import Preview

MAX_LISTED = 12
# For each key of `--set`, what a file must be or have for it to matter.
_NEEDS = {
    **dict.fromkeys(("power", "memory", "time"), "no table has that column"),
    **dict.fromkeys(("gpu", "phase"), "no table of readings has that column"),
    **dict.fromkeys(("step", "epoch"), "no column or number has that label"),
    "time_unit": "no table has a column of times that are plain numbers",
    "power_unit": "no table has a column of power",
    "memory_unit": "no table has a column of GPU memory",
    "interval_s": "no file has GPU readings without times",
    "gpu_count": "no file has GPU readings without a column that names the GPU",
    "date_order": "no file has dates that can be read in several orders",
}


class OptionUse(NamedTuple):
    """What one file made of its options. It is small, so that a sweep can keep each file's."""

    used: set[str]  # by the texts of `_options`
    series: list[str]  # its names as they were read
    columns: list[str]


def option_use(source: Source) -> OptionUse:
    reading = source.parsed.reading
    used = {text for text, is_used in _options(source.choices, source) if is_used}
    return OptionUse(used, reading.names_as_read if reading else [], _preview(source).columns)


def unused_options(choices: Choices, uses: Sequence[OptionUse]) -> Iterator[str]:
    """Say why each of these choices that none of the files used has no effect."""
    for text, _ in _options(choices, None):
        if not any(text in use.used for use in uses):
            kind = "series" if text.startswith("There is no series") else "columns"
            names = [*dict.fromkeys(name[:40] for use in uses for name in getattr(use, kind))]
            listed = ", ".join(names[:MAX_LISTED]) + "…" * (len(names) > MAX_LISTED)
            yield f"{text} The {kind} are: {listed}." if names else text


def _options(choices: Choices, source: Source | None) -> Iterator[tuple[str, bool]]:
    """Yield for each option what to say if no file uses it, and whether `source` does."""
    reading = source.parsed.reading if source else None
    lines, fits = (reading.lines, reading.options) if reading else ([], {})
    for key, need in _NEEDS.items():
        if (value := getattr(choices, key)) is not None:
            if source and (_preview(source).columns or key not in COLUMN_ROLES):
                is_used = _table_uses(source, key, value)
            else:
                is_used = fits.get(f"number “{value}” to take for the {key}", False)
            yield f"{key}={value} has no effect: {need}.", is_used
    for each in choices.series or ():
        option = f"series “{each.series}” to correct"
        yield f"There is no {option}.", fits.get(option, False)
    drawn = {it.name for it in reading.curves} if reading else set()
    for name in (tidy(plot.name).name for plot in choices.plots or ()):
        text = f"The plotted series “{name}” was not found. Name its number on the card."
        yield text, name in drawn
    known = {it.label.casefold() for line in lines for it in line.numbers}
    known |= {it.casefold() for it in reading.names_as_read} if reading else set()
    for name in choices.metrics or ():
        is_used = bool({name.casefold(), tidy(name).name} & known)
        yield f"There is no series “{name}” to keep.", is_used
    if (mapping := choices.mapping) is not None:
        marks = marks_of(line.template for line in lines)
        named = {template_key(rule.line) for rule in mapping.lines}
        named |= {f"column {key}" for rule in mapping.lines for key in rule.numbers}
        named &= marks | {template_key(it.template.text) for it in lines if it.rule.split}
        text = "The mapping has no effect: no file has any of its lines or columns."
        yield text, bool(named or (lines and mapping.resets))


def _preview(source: Source) -> Preview:
    return source.preview or source.parsed.info.preview


def _table_uses(source: Source, key: str, value: object) -> bool:
    preview = _preview(source)
    if key == "interval_s":
        has_readings = bool(source.parsed.devices or (source.error and preview.columns))
        return has_readings and "time" not in preview.detected
    if key in COLUMN_ROLES:
        names = [NO_COLUMN, *preview.columns, preview.detected.get(key, NO_COLUMN)]
        names += [f"column {at + 1}" for at in range(len(preview.columns))]
        if str(value).strip().casefold() not in map(str.casefold, names):
            return False
    # A table that is refused may be refused for this very option, and its error says so.
    if preview.columns and (source.error or value == NO_COLUMN):
        return True
    return (key if key == "time_unit" else key.removesuffix("_unit")) in preview.detected
