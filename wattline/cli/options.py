"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits

F = TypeVar("F", bound=Callable[..., Any])
ChoicesByGlob = dict[str, dict[str, Any]]
PATH = click.Path(path_type=Path)
SIZE_UNITS = {"": 1, "KIB": 2**10, "MIB": 2**20, "GIB": 2**30, "TIB": 2**40}


def option(name: str, *others: str, **attributes: Any) -> Callable[[F], F]:
    """An option that can also be set by its WATTLINE_* variable."""
    variable = "WATTLINE_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *others, envvar=variable, show_envvar=True, **attributes)


def size(text: str | int) -> int:
    number = str(text).upper().rstrip("KMGTIB ")
    unit = str(text).upper().removeprefix(number).strip()
    if unit not in SIZE_UNITS or not number.isdecimal():
        raise ValueError("Give a whole number of bytes, KiB, MiB, GiB or TiB.")
    return int(number) * SIZE_UNITS[unit]


def parse_choices(_context: object, _option: object, settings: tuple[str, ...]) -> ChoicesByGlob:
    by_glob: ChoicesByGlob = {}
    convert: dict[str, Callable[[str], object]] = {
        "interval_s": float,
        "gpu_count": int,
        "metrics": lambda text: text.split(","),
    }
    for setting in settings:
        target, equals, value = setting.partition("=")
        glob, _, key = target.rpartition(":")
        try:
            if not equals:
                raise ValueError("Write it as KEY=VALUE or FILE:KEY=VALUE.")
            chosen = by_glob.setdefault(glob or "*", {})
            chosen[key] = convert.get(key, str)(value)
            Choices.from_json(chosen)
        except (ValueError, LoadError) as error:
            raise click.BadParameter(f"{setting}: {error}") from error
    return by_glob


def reading_options(command: F) -> F:
    """Add the options that say how files are read: `--set` and the limits."""
    limits, count = Limits(), click.IntRange(min=1)
    for decorate in (
        option(
            "--max-files",
            type=count,
            default=limits.files,
            help="The most files that one run can have.",
        ),
        option(
            "--max-series",
            type=count,
            default=limits.series,
            help="The most series that one file can have.",
        ),
        option(
            "--max-json-depth",
            type=count,
            default=limits.json_depth,
            help="The deepest that JSON can be nested.",
        ),
        option(
            "--max-line-size",
            type=size,
            default="16MiB",
            help="The longest line that a file can have.",
        ),
        option(
            "--max-file-size",
            type=size,
            default="16GiB",
            help="The largest that a file can be, once unpacked.",
        ),
        option(
            "--set",
            "choices",
            multiple=True,
            callback=parse_choices,
            metavar="[FILE:]KEY=VALUE",
            help="Say how to read a file, as in power.csv:power=draw or interval_s=1.",
        ),
    ):
        command = decorate(command)
    return command


def take_limits(options: dict[str, Any]) -> Limits:
    keys = ("file_size", "line_size", "json_depth", "series", "files")
    return Limits(*(options.pop(f"max_{key}") for key in keys))


sample_ms_option = option(
    "--sample-ms",
    type=click.IntRange(10, 60_000),
    default=100,
    help="Milliseconds between power readings.",
)
