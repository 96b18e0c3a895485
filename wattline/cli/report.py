"""`wattline report`: prints the figures of one run."""

import json
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from wattline.cli.options import PATH, plain_errors, reading_options, tariff_options
from wattline.store.options.given import Answers

if TYPE_CHECKING:
    from wattline.analysis.energy.cost import Tariff


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", type=click.File("w", "utf-8"), is_flag=False, flag_value="-",
              metavar="[FILE]", help="Write an offline page to FILE or the output.")  # fmt: skip
@click.option("--gpus", metavar="ID,...", help="Count only these GPUs.")
@click.option("--from", "start", metavar="TIME",
              help="When the job starts: elapsed, as 1h20m, or by the log's clock.")  # fmt: skip
@click.option("--to", "end", metavar="TIME", help="When the job ends.")
@click.option(
    "--one-run", is_flag=True, help="Confirm that files with no common clock are one run."
)
@tariff_options
@reading_options
def report(
    paths: tuple[Path, ...],
    as_json: bool,
    html: IO[str] | None,
    gpus: str | None,
    start: str | None,
    end: str | None,
    one_run: bool,
    tariff: "Tariff",
    answers: Answers,
) -> None:
    """Print the figures of the run that the PATHS form. Nothing is stored."""
    from wattline.analysis.timeline import Adjustments
    from wattline.analysis.timeline.job_text import with_typed_span
    from wattline.reports.report import build_report
    from wattline.reports.report_text import print_report
    from wattline.reports.terminal import Terminal
    from wattline.store.paths.one_run import name_of, read_paths

    adjustments = Adjustments(one_run=one_run, gpus=tuple(gpus.split(",")) if gpus else None)
    advise = None if one_run else partial(click.echo, err=True)
    reading = read_paths(paths, adjustments, answers, advise)
    with plain_errors(), reading as timeline:
        if start is not None or end is not None:
            with plain_errors(ValueError):
                timeline = with_typed_span(timeline, start, end)
        if html:
            from wattline.components.html_report import unstored_report

            html.write(unstored_report(name_of(paths), timeline, tariff))
        if as_json:
            click.echo(json.dumps(build_report(timeline, tariff), indent=2))
        elif not html:
            print_report(Terminal(), name_of(paths), build_report(timeline, tariff))
