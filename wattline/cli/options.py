"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.recorder.notifier import EVENTS, NotifyUrlError, open_url
from wattline.store.options.given import ChoicesByGlob, parse_settings, read_mapping

F = TypeVar("F", bound=Callable[..., Any])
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


def _keep_mapping(context: click.Context, _option: object, file: BinaryIO | None) -> None:
    """`--mapping` is read first, so that it reaches the command with `--set`, as `choices`."""
    try:
        context.meta["mapping"] = read_mapping(file, file.name) if file else None
    except LoadError as error:
        raise click.BadParameter(str(error)) from error


def parse_choices(context: click.Context, _: object, settings: tuple[str, ...]) -> ChoicesByGlob:
    try:
        return parse_settings(settings, context.meta["mapping"])
    except LoadError as error:
        raise click.BadParameter(str(error)) from error


def reading_options(command: F) -> F:
    """Add the options that say how files are read: `--set`, `--mapping` and the limits."""
    count, limits = click.IntRange(min=1), Limits()
    for name, kind, default, text in (
        ("--max-files", count, limits.files, "The most files that one run can have."),
        ("--max-series", count, limits.series, "The most series that one file can have."),
        ("--max-json-depth", count, limits.json_depth, "The deepest that JSON can be nested."),
        ("--max-line-size", size, "16MiB", "The longest line that a file can have."),
        ("--max-file-size", size, "16GiB", "The largest that a file can be, once unpacked."),
    ):
        command = option(name, type=kind, default=default, help=text)(command)
    command = option(
        "--mapping",
        type=click.File("rb"),
        is_eager=True,
        expose_value=False,
        callback=_keep_mapping,
        metavar="FILE",
        help="Say what a log's numbers mean, in the YAML that `explain --yaml` prints.",
    )(command)
    return option(
        "--set",
        "choices",
        multiple=True,
        callback=parse_choices,
        metavar="[FILE:]KEY=VALUE",
        help="Say how to read a file, as in power.csv:power=draw or interval_s=1.",
    )(command)


def take_limits(options: dict[str, Any]) -> Limits:
    keys = ("file_size", "line_size", "json_depth", "series", "files")
    return Limits(*(options.pop(f"max_{key}") for key in keys))


sample_ms_option = option(
    "--sample-ms",
    type=click.IntRange(10, 60_000),
    default=100,
    help="Milliseconds between power readings.",
)


def _checked_urls(_context: object, _option: object, urls: tuple[str, ...]) -> tuple[str, ...]:
    try:
        for number, url in enumerate(urls, 1):
            open_url(url, number)
    except NotifyUrlError as error:
        raise click.BadParameter(str(error)) from error
    return urls


def _checked_events(_context: object, _option: object, text: str) -> tuple[str, ...]:
    events = tuple(text.lower().replace(",", " ").split())
    if not events or set(events) - set(EVENTS):
        raise click.BadParameter(f"Choose from {', '.join(EVENTS)}, with commas between them.")
    return events


def notify_options(command: F) -> F:
    """Add `--notify` and `--notify-on`."""
    urls = option(
        "--notify",
        metavar="URL",
        multiple=True,
        callback=_checked_urls,
        help="Send messages about jobs to this Apprise URL. It can be repeated.",
    )
    events = option(
        "--notify-on",
        metavar="EVENT,...",
        default=",".join(EVENTS),
        callback=_checked_events,
        help="The events that send a message.",
    )
    return urls(events(command))
