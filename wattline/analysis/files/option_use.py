"""Tells which reading options files had a use for, so that none is silently ignored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wattline.analysis.files.source import Source
from wattline.data_loaders.choices import NO_COLUMN, Choices
from wattline.data_loaders.mapping.formats import marks_of
from wattline.data_loaders.mapping.rules import template_key
from wattline.data_loaders.names import tidy

# For each key of `--set`, what a file must be or have for it to matter.
_NEEDS = {
    **dict.fromkeys(("power", "memory", "time"), "no file is a table"),
    **dict.fromkeys(("gpu", "phase"), "no table has readings or marks to go with it"),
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


def option_use(source: Source) -> OptionUse:
    reading = source.parsed.reading
    used = {text for text, is_used in _options(source.choices, source) if is_used}
    return OptionUse(used, reading.names_as_read if reading else [])


def unused_options(choices: Choices, uses: Sequence[OptionUse]) -> Iterator[str]:
    """Say why each of these choices that none of the files used has no effect."""
    names = ", ".join([*dict.fromkeys(name for use in uses for name in use.series)][:10]) or "none"
    for text, _ in _options(choices, None):
        if not any(text in use.used for use in uses):
            yield text + f" The series are: {names}." * text.startswith("There is no series")


def _options(choices: Choices, source: Source | None) -> Iterator[tuple[str, bool]]:
    """Yield for each option what to say if no file uses it, and whether `source` does."""
    reading = source.parsed.reading if source else None
    lines, fits = (reading.lines, reading.options) if reading else ([], {})
    for key, need in _NEEDS.items():
        if (value := getattr(choices, key)) is not None:
            is_used = fits.get(f"number “{value}” to take for the {key}", False)
            is_used = is_used or bool(source and _table_uses(source, key, value))
            yield f"{key}={value} has no effect: {need}.", is_used
    for each in choices.series or ():
        option = f"series “{each.series}” to correct"
        yield f"There is no {option}.", fits.get(option, False)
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


def _table_uses(source: Source, key: str, value: object) -> bool:
    preview = source.preview or source.parsed.info.preview
    if key == "interval_s":
        return bool(source.parsed.gpus) and "time" not in preview.detected
    # A table that is refused may be refused for this very option, and its error says so.
    if preview.columns and (source.error or value == NO_COLUMN):
        return True
    is_reading_unit = key in ("power_unit", "memory_unit")
    return (key.removesuffix("_unit") if is_reading_unit else key) in preview.detected
