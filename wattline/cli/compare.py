"""`wattline compare`: sets runs side by side."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wattline.cli.options import PATH, plain_errors, reading_options, tariff_options
from wattline.store.errors import InputError, input_errors
from wattline.store.options.given import Answers

if TYPE_CHECKING:
    from wattline.analysis.energy.cost import Tariff


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--baseline", type=click.IntRange(min=1), default=1, help="Which of the RUNS, from 1."
)
@click.option("--metric", help="The loss or score to compare. [default: the main one]")
@click.option("--target", type=float, help="Its value to reach. [default: the best that all reach]")
@click.option("--one-run", is_flag=True, help="Confirm that each RUN's files are one run.")
@tariff_options
@reading_options
def compare(
    runs: tuple[Path, ...],
    as_json: bool,
    baseline: int,
    metric: str | None,
    target: float | None,
    one_run: bool,
    tariff: "Tariff",
    answers: Answers,
) -> None:
    """Compare two or more RUNS, each a file or a folder."""

    from wattline.analysis.timeline import Adjustments, Timeline
    from wattline.reports.compare import MAX_RUNS, Comparison, print_comparison
    from wattline.reports.summary import Summary
    from wattline.reports.sweep import NamedSummary, Sweep
    from wattline.reports.sweep_table import print_sweep
    from wattline.reports.terminal import Terminal, printable
    from wattline.reports.verdict import unmarked
    from wattline.store.folders.names import settings_of_paths
    from wattline.store.paths.one_run import name_of, read_paths, refuse_unused, uses_of

    names = [name_of([path]) for path in runs]
    names = names if len(set(names)) == len(names) else list(map(str, runs))
    side_by_side = len(runs) <= MAX_RUNS  # with more, a column for each would not fit
    with plain_errors(), ExitStack() as stack:
        timelines, named = [], []
        for name, path, settings in zip(names, runs, settings_of_paths(runs), strict=True):
            adjustments = Adjustments(one_run=one_run, name_settings=settings)
            timeline, problem = Timeline([]), None
            try:
                with input_errors():
                    opened = read_paths([path], adjustments, answers, is_one_of_several=True)
                    timeline = stack.enter_context(opened)
            except InputError as error:
                problem = str(error)
            summary = Summary(timeline)
            if problem := problem or summary.problem:
                click.echo(printable(f"{name} cannot be read. {problem}"), err=True)
            timelines.append(timeline)
            named.append(NamedSummary(name, summary, problem))
        readable = [number for number, run in enumerate(named, 1) if not run.problem]
        if len(readable) < 2 <= len(runs):
            raise click.ClickException("Fewer than two of the runs can be read.")
        refuse_unused(answers.by_glob, uses_of(it for each in timelines for it in each.sources))
        if readable and baseline <= len(runs) and baseline not in readable:
            baseline = readable[0]
        with plain_errors(ValueError):
            sweep = Sweep(named, metric, () if side_by_side else None, tariff)
            by_run = dict(zip(sweep.runs, timelines, strict=True))
            comparison = Comparison(sweep, by_run, baseline - 1, target)
    if as_json:
        click.echo(json.dumps(comparison.to_json(), indent=2))
    elif side_by_side:
        print_comparison(Terminal(), comparison)
    else:
        print_sweep(out := Terminal(), sweep)
        if target is not None:
            out.paragraph(unmarked(comparison.target_verdict()), style="bold")
