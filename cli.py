"""The `wattline` command. It imports a subcommand's code only when that one runs."""

import gc
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import click

from data_loaders.choices import Choices
from data_loaders.errors import LoadError
from data_loaders.limits import Limits
from server.settings import Settings, default_data_dir
from store.errors import StoreError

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
    """How files are read: the user's choices, and the limits."""
    limits, count = Limits(), click.IntRange(min=1)
    for decorate in (
        option("--max-files", type=count, default=limits.files, help="Files a run."),
        option("--max-series", type=count, default=limits.series, help="Series a file."),
        option("--max-json-depth", type=count, default=limits.json_depth, help="JSON nesting."),
        option("--max-line-size", type=size, default="16MiB", help="Size of a line."),
        option("--max-file-size", type=size, default="16GiB", help="Size of a file, unpacked."),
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


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with status 1 and the cause, and no traceback."""
    try:
        yield
    except (StoreError, LoadError) as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{place}{error.strerror or error}") from error


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Not for `record`, whose job would inherit the environment."""
    # Its matrices are small, and NumPy's idle threads would spin on the cores that parsing needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live to the end, so the collector need never walk them
        gc.enable()


class ServeByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "--help", "-h", "--version")
        return super().parse_args(ctx, args if named else ["serve", *args])


@click.group(
    cls=ServeByDefault,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="wattline")
def main() -> None:
    """GPU power, memory, loss and AUC on one timeline. With no command, it serves."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has ± or a file's name
        sys.stdout.reconfigure(errors="replace")


@main.command()
@click.argument("paths", nargs=-1, type=PATH)
@option("--host", default=Settings.host, help="Address to listen on.")
@option("--port", type=click.IntRange(0, 65535), help="Port; 0 for any. [default: 8050 if free]")
@option("--data-dir", type=PATH, help="Where runs are kept. [default: the user's data folder]")
@option("--token", help="Require this token, also on loopback.")
@option("--live", is_flag=True, help="Sample this host's GPUs.")
@option("--simulate", is_flag=True, help="As --live, with simulated GPUs.")
@option("--sample-ms", type=click.IntRange(10, 60_000), default=100, help="Between power readings.")
@option("--watch", type=click.Path(exists=True, file_okay=False, path_type=Path), multiple=True,
        help="Follow the logs under this folder.")  # fmt: skip
@option("--public-url", help="The address that people open, if behind a proxy.")
@option("--prefix", help="Serve under this path.")
@option("--redis", metavar="URL", help="Share computed views between processes.")
@option("--prometheus", metavar="URL", help="Offer dcgm-exporter's data from this server.")
@option("--max-cache-size", type=size, default="50GiB", help="Of the parsed tables on disk.")
@reading_options
def serve(paths: tuple[Path, ...], choices: ChoicesByGlob, **options: Any) -> None:
    """Serve the dashboard. The PATHS, files or folders, form one run."""
    limits, data_dir = take_limits(options), options.pop("data_dir") or default_data_dir()
    with plain_errors(), ThreadPoolExecutor(1) as pool:
        with heavy_imports():
            from server.site import Site

            site = Site(Settings(data_dir=data_dir, limits=limits, **options))
            # The files are copied and parsed while Dash loads.
            first_page = pool.submit(site.take_in, paths, choices)
            import app
        app.serve(site, first_page.result)


@main.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", type=click.File("w", "utf-8"), is_flag=False, flag_value="-",
              metavar="[FILE]", help="Write an offline page to FILE or the output.")  # fmt: skip
@click.option("--gpus", metavar="ID,...", help="Count only these GPUs.")
@click.option(
    "--one-run", is_flag=True, help="Confirm that files with no common clock are one run."
)
@reading_options
def report(
    paths: tuple[Path, ...],
    as_json: bool,
    html: IO[str] | None,
    gpus: str | None,
    one_run: bool,
    choices: ChoicesByGlob,
    **options: Any,
) -> None:
    """Print the figures of the run that the PATHS form. Nothing is stored."""
    with heavy_imports():
        from analysis.report import build_report
        from analysis.timeline import Adjustments
        from store.paths import name_of, read_paths

    adjustments = Adjustments(one_run=one_run, gpus=tuple(gpus.split(",")) if gpus else None)
    with plain_errors(), read_paths(paths, choices, adjustments, take_limits(options)) as timeline:
        known = [gpu.id for gpu in timeline.all_gpus]
        if unknown := set(adjustments.gpus or ()) - set(known):
            raise StoreError(f"There is no GPU {min(unknown)}. The ids are: {', '.join(known)}.")
        if html:
            from components.html_report import unstored_report

            html.write(unstored_report(name_of(paths), timeline))
        if as_json:
            click.echo(json.dumps(build_report(timeline), indent=2))
        elif not html:
            from rich.console import Console

            from analysis.report_text import print_report

            print_report(Console(), name_of(paths), build_report(timeline))


@main.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--baseline", type=click.IntRange(min=1), default=1, help="Which of the RUNS, from 1."
)
@click.option("--metric", help="The loss or score to compare. [default: the main one]")
@click.option("--target", type=float, help="Its value to reach. [default: the best that all reach]")
@click.option("--one-run", is_flag=True, help="Confirm that each RUN's files are one run.")
@reading_options
def compare(
    runs: tuple[Path, ...],
    as_json: bool,
    baseline: int,
    metric: str | None,
    target: float | None,
    one_run: bool,
    choices: ChoicesByGlob,
    **options: Any,
) -> None:
    """Compare two to ten RUNS, each a file or a folder."""
    from rich.console import Console

    from analysis.compare import compare
    from analysis.compare_text import print_comparison
    from analysis.timeline import Adjustments
    from store.paths import name_of, read_paths

    reading = choices, Adjustments(one_run=one_run), take_limits(options)
    with plain_errors(), ExitStack() as stack:
        timelines = [stack.enter_context(read_paths([path], *reading)) for path in runs]
        names = [name_of([path]) for path in runs]
        names = names if len(set(names)) == len(names) else list(map(str, runs))
        named = list(zip(names, timelines, strict=True))
        try:
            result = compare(named, baseline - 1, metric, target)
        except ValueError as error:
            raise click.ClickException(str(error)) from error
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        print_comparison(Console(), result)


@main.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("-o", "--output", type=PATH, help="Folder to write. [default: a new dated one]")
@option("--server", metavar="URL", help="Also stream the run to this dashboard.")
@option("--token", help="That dashboard's token.")
@option("--sample-ms", type=click.IntRange(10, 60_000), default=100, help="Between power readings.")
def record(
    command: tuple[str, ...],
    output: Path | None,
    server: str | None,
    token: str | None,
    sample_ms: int,
) -> None:
    """Run COMMAND, and record its GPUs and output. With none, sample until interrupted."""
    from wattline._recorder import record

    sys.exit(record(command, output, server, token, sample_ms / 1000))


@main.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@option("--server", metavar="URL", required=True, help="The dashboard to send them to.")
@option("--token", help="That dashboard's token.")
def push(paths: tuple[Path, ...], server: str, token: str | None) -> None:
    """Send finished files to a dashboard as one run, and print its link."""
    from wattline._client import ServerError, push

    with plain_errors():
        try:
            click.echo(push(paths, server, token))
        except ServerError as error:
            raise click.ClickException(str(error)) from error
