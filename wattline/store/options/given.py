"""What the user says about how files are read and stored, as with `--set` and `--mapping`."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import reduce
from typing import Any, BinaryIO

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import SETTINGS, parse_correction
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Mapping, combined
from wattline.store.options.layout import Layout

ChoicesByGlob = dict[str, Choices]
MAX_YAML_BYTES = 4 * 2**20

_CONVERTERS: dict[str, Callable[[str], object]] = {
    "interval_s": float,
    "gpu_count": int,
    "metrics": lambda text: text.split(","),
}


@dataclass(frozen=True)
class Answers:
    """What a command, a request or a wattline.yaml says about some files.

    Where that is nothing, an earlier answer holds.
    """

    layout: Layout | None = None
    project: str = ""
    interval_s: float | None = None  # between the readings of GPU logs that have no times
    tags: tuple[str, ...] = ()
    by_glob: ChoicesByGlob = field(default_factory=dict)  # `--set` and `--mapping`
    limits: Limits = field(default_factory=Limits)  # a `RunStore` keeps those that it was made with


NO_ANSWERS = Answers()


def merged(earlier: Choices, later: Choices) -> Choices:
    """Later choices replace earlier ones. Mappings and corrections of series add up instead."""
    said = {key: value for key, value in vars(later).items() if value is not None}
    if earlier.series and later.series:
        said["series"] = (*(it for it in earlier.series if it not in later.series), *later.series)
    if earlier.mapping and later.mapping:
        said["mapping"] = combined([earlier.mapping, later.mapping])
    return replace(earlier, **said) if said else earlier


def without(choices: Choices, taken_back: Choices) -> Choices:
    """Undo a merge. What the user has changed on the page since then stays."""
    left: dict[str, Any] = {
        key: None for key, value in vars(taken_back).items() if getattr(choices, key) == value
    }
    if choices.series and taken_back.series:
        left["series"] = tuple(it for it in choices.series if it not in taken_back.series) or None
    if choices.mapping and taken_back.mapping and "mapping" not in left:
        lines = tuple(it for it in choices.mapping.lines if it not in taken_back.mapping.lines)
        left["mapping"] = replace(choices.mapping, lines=lines)
    return replace(choices, **left)


def parse_settings(settings: Iterable[str], mapping: Mapping | None = None) -> ChoicesByGlob:
    """Each setting is `KEY=VALUE` or `FILE:KEY=VALUE`. A bad one raises LoadError."""
    by_glob = {} if mapping is None else {"*": Choices(mapping=mapping)}
    for setting in settings:
        target, equals, value = setting.partition("=")
        glob, _, key = target.rpartition(":")
        try:
            if not equals:
                raise ValueError("Write it as KEY=VALUE or FILE:KEY=VALUE.")
            if key in ("series", "plots", "mapping"):
                raise ValueError(f"To change a series, use {', '.join(SETTINGS)}, or --mapping.")
            if key in SETTINGS:
                chosen = Choices.from_json({"series": [parse_correction(key, value)]})
            else:
                chosen = Choices.from_json({key: _CONVERTERS.get(key, str)(value)})
        except (ValueError, LoadError) as error:
            raise LoadError(f"{setting}: {error}") from error
        by_glob[glob or "*"] = merged(by_glob.get(glob or "*", Choices()), chosen)
    return by_glob


def matches(name: str, glob: str) -> bool:
    return fnmatch(name, glob) or glob in (name, name.rpartition("/")[2])


def choices_for(name: str, by_glob: ChoicesByGlob) -> Choices:
    return reduce(merged, (it for glob, it in by_glob.items() if matches(name, glob)), Choices())


def check_globs(by_glob: ChoicesByGlob, names: Collection[str]) -> None:
    for glob in by_glob:
        if not any(matches(name, glob) for name in names):
            raise LoadError(f"No file matches {glob!r}. The files are {', '.join([*names][:10])}.")


def read_mapping(file: BinaryIO, name: object) -> Mapping:
    """Read a mapping's file, and close it. A bad one raises LoadError."""
    from wattline.data_loaders.mapping.yaml_form import from_yaml  # few commands need YAML

    try:
        return from_yaml(read_yaml_text(file))
    except LoadError as error:
        raise LoadError(f"{name}: {error}") from None


def read_yaml_text(file: BinaryIO) -> bytes:
    with file:
        if len(content := file.read(MAX_YAML_BYTES + 1)) > MAX_YAML_BYTES:
            raise LoadError(f"It is over the limit of {MAX_YAML_BYTES:,} bytes.")
    return content
