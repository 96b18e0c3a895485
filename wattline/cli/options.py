"""What several commands share: their options, and how they end on bad input."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.recorder.job_file import MAX_LABEL_CHARS, MAX_TAGS
from wattline.recorder.notifier import EVENTS, NotifyUrlError, open_url
from wattline.store.errors import InputError, input_errors
from wattline.store.options.given import Answers, parse_settings, read_mapping
from wattline.store.options.layout import Layout, parse_layout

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


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--set`, `--mapping` and the limits. The command gets them as `answers`.

    Those also hold its `--layout`, `--project` and `--tag`, if it has them.
    """

    @wraps(command)
    def run(settings: tuple[str, ...], mapping: BinaryIO | None, **options: Any) -> None:
        try:
            rules = read_mapping(mapping, mapping.name) if mapping else None
            choices = parse_settings(settings, rules)
        except LoadError as error:
            raise click.BadParameter(str(error)) from error
        keys = ("file_size", "line_size", "json_depth", "series", "files")
        limits = Limits(*(options.pop(f"max_{key}") for key in keys))
        said = {key: options.pop(key) for key in ("layout", "project", "tags") if key in options}
        command(answers=Answers(by_glob=choices, limits=limits, **said), **options)

    count, usual = click.IntRange(min=1), Limits()
    for name, value_type, default, text in (
        ("--max-files", count, usual.files, "The most files that one run can have."),
        ("--max-series", count, usual.series, "The most series that one file can have."),
        ("--max-json-depth", count, usual.json_depth, "The deepest that JSON can be nested."),
        ("--max-line-size", size, "16MiB", "The longest line that a file can have."),
        ("--max-file-size", size, "16GiB", "The largest that a file can be, once unpacked."),
    ):
        option(name, type=value_type, default=default, help=text)(run)
    text = "Say what a log's numbers mean, in the YAML that `explain --yaml` prints."
    option("--mapping", type=click.File("rb"), metavar="FILE", help=text)(run)
    text = "Say how to read a file, as in power.csv:power=draw or interval_s=1."
    return option("--set", "settings", multiple=True, metavar="[FILE:]KEY=VALUE", help=text)(run)


def tariff_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the user's rates for money and CO2. The command gets them as `tariff`."""

    @option("--price", type=float, help="The price of a kWh.")
    @option("--currency", help="What the price is in, such as EUR.")
    @option("--co2-per-kwh", type=float, metavar="GRAMS", help="The grid's CO2 for a kWh.")
    @option("--pue", type=float, help="The facility's energy over the machines'.")
    @wraps(command)
    def run(**options: Any) -> None:
        from wattline.analysis.energy.cost import given_rates

        with plain_errors(ValueError):
            tariff = given_rates(*map(options.pop, ("price", "currency", "co2_per_kwh", "pue")))
        command(tariff=tariff, **options)

    return run


def _checked_layout(_context: object, _option: object, texts: tuple[str, ...]) -> Layout | None:
    try:
        return parse_layout(texts) or None
    except LoadError as error:
        raise click.BadParameter(str(error)) from error


layout_option = option(
    "--layout",
    metavar="TEMPLATE",
    multiple=True,
    callback=_checked_layout,
    help="Say which files form a run, as in '{model}/gpu-{seed}.csv'. It can be repeated.",
)
sample_ms_option = option(
    "--sample-ms",
    type=click.IntRange(10, 60_000),
    default=100,
    help="Milliseconds between power readings.",
)


def label(text: str) -> str:
    """Check a run's name, project, user or tag before a job runs, and not when it is stored."""
    if len(text := " ".join(text.split())) > MAX_LABEL_CHARS:
        raise ValueError(f"It can have at most {MAX_LABEL_CHARS} characters.")
    return text


def _checked_tags(_context: object, _option: object, tags: tuple[str, ...]) -> tuple[str, ...]:
    if len(tags := tuple(dict.fromkeys(filter(None, tags)))) > MAX_TAGS:
        raise click.BadParameter(f"A run can have at most {MAX_TAGS} tags.")
    return tags


def project_options(command: F) -> F:
    """Add `--project` and `--tag`. The command gets them as `project` and `tags`."""
    project = option("--project", type=label, default="", metavar="NAME", help="The run's project.")
    text = "A tag for the run. It can be repeated."
    tags = option(
        "--tag", "tags", type=label, multiple=True, callback=_checked_tags, metavar="TAG", help=text
    )
    return project(tags(command))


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


@contextmanager
def plain_errors(*others: type[Exception]) -> Iterator[None]:
    """Exit with status 1 and the cause, and no traceback, on bad input or these `others`."""
    try:
        with input_errors(*others):
            yield
    except InputError as error:
        raise click.ClickException(str(error)) from error
