"""`wattline runs`: lists the runs of a folder, with their scores and energy."""

import json
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from wattline.cli.options import PATH, layout_option, plain_errors, reading_options, tariff_options
from wattline.reports.terminal import printable
from wattline.store.documents import scratch_folder
from wattline.store.options.given import Answers

if TYPE_CHECKING:
    from wattline.analysis.energy.cost import Tariff
    from wattline.store.folders.rule import FoundRun

FORMS = ("json", "csv", "latex", "markdown")


@click.command()
@click.argument("folder", type=PATH)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--csv", is_flag=True, help="Print CSV, with a row for each run.")
@click.option("--latex", is_flag=True, help="Print the table as LaTeX.")
@click.option("--markdown", is_flag=True, help="Print the table as Markdown.")
@click.option("--statement", is_flag=True,
              help="Print what all the runs used, as Markdown or with --latex.")  # fmt: skip
@click.option("--html", type=click.File("w", "utf-8"), help="Write an offline page to this file.")
@click.option("--metric", help="The loss or score to rank by. [default: the main one]")
@click.option("--group-by", metavar="KEY,...",
              help="Average the runs that share these. [default: all but seeds]")  # fmt: skip
@click.option("--count", "kept", multiple=True, metavar="RUN", help="Rank it, however it ended.")
@click.option("--leave-out", multiple=True, metavar="RUN", help="Neither average nor rank it.")
@click.option("--files", is_flag=True, help="Print each run's files, and those left out.")
@layout_option
@tariff_options
@reading_options
def runs(
    folder: Path,
    metric: str | None,
    group_by: str | None,
    kept: tuple[str, ...],
    leave_out: tuple[str, ...],
    statement: bool,
    html: IO[str] | None,
    tariff: "Tariff",
    answers: Answers,
    **flags: bool,
) -> None:
    """Rank the runs in a FOLDER, an archive or a tracker's store. Nothing is stored."""
    forms = [form for form in FORMS if flags[form]]
    if len(forms) > 1:
        raise click.UsageError(f"Choose one of --{forms[0]} and --{forms[1]}.")
    if statement and forms == ["csv"]:
        raise click.UsageError("The statement is Markdown or --latex, and --json has its figures.")
    from wattline.analysis.units import counted
    from wattline.reports import markup, sweep_table
    from wattline.reports.statement import statement_table
    from wattline.reports.sweep import Sweep
    from wattline.reports.terminal import Terminal
    from wattline.reports.verdict import MARK_NOTES
    from wattline.store.paths.many_runs import summarize_folder

    def tell(found: list["FoundRun"], left_out: dict[str, str]) -> bool:
        if flags["files"]:
            click.echo(_files_text(found, left_out, flags["json"]))
        if found and left_out:
            remarks.append(f"Left out: {counted(len(left_out), 'file')}. --files says why.")
        if forms in (["json"], ["csv"]) and (count := sum(bool(it.untimed) for it in found)):
            remarks.append(f"{MARK_NOTES['untimed']}: {counted(count, 'run')}.")  # as tables say
        return not flags["files"]

    remarks: list[str] = []
    with plain_errors():
        if html and not flags["files"]:
            from wattline.cli.runs_page import RunsPage

            page = RunsPage(click.get_current_context().with_resource(scratch_folder()), answers)
            named = page.read(folder, _show_progress, tell)
        else:
            named = summarize_folder(folder, answers, True, _show_progress, tell)
    if flags["files"]:
        return
    counts = dict.fromkeys(kept, True) | dict.fromkeys(leave_out, False)
    if absent := counts.keys() - {run.name for run in named}:
        raise click.ClickException(f"No run is named {min(absent)!r}. --files lists them.")
    named = [run._replace(counts=counts.get(run.name)) for run in named]
    keys = None if group_by is None else [key.strip() for key in group_by.split(",") if key.strip()]
    with plain_errors(ValueError):
        sweep = Sweep(named, metric, keys, tariff)
    if unknown := [key for key in keys or () if all(key not in r.settings for r in sweep.runs)]:
        differing = ", ".join(sweep.differing) or "none"
        raise click.ClickException(f"No run has {unknown[0]!r}. Keys that differ: {differing}.")
    if html:
        with plain_errors():
            text = page.draw(sweep)
        html.write(text)
    if forms == ["json"]:
        click.echo(json.dumps(sweep_table.sweep_json(sweep), indent=2))
    elif forms == ["csv"]:
        click.echo(sweep_table.as_csv(sweep_table.runs_frame(sweep)), nl=False)
    elif forms or statement:
        write = markup.as_latex if forms == ["latex"] else markup.as_markdown
        table = statement_table(sweep) if statement else sweep_table.text_table(sweep)
        click.echo(write(table).rstrip("\n"))
    elif not html:
        sweep_table.print_sweep(Terminal(), sweep)
    for remark in remarks:
        click.echo(remark, err=True)
    if all(run.problem for run in sweep.runs):
        raise click.ClickException(f"No run can be read. {printable(sweep.runs[0].problem or '')}")


def _show_progress(done: int, count: int) -> None:
    """Count the runs on one line of a terminal, which the last clears."""
    if sys.stderr.isatty():
        text = f"Reading runs: {done:,} of {count:,}"
        click.echo(f"{text if done < count else ' ' * len(text)}\r", nl=False, err=True)


def _files_text(found: list["FoundRun"], left_out: dict[str, str], as_json: bool) -> str:
    listed = [run.described() for run in found]
    if as_json:
        return json.dumps({"runs": listed, "left_out": left_out}, indent=2)
    lines = []
    for run in listed:
        settings = ", ".join(f"{key}={value}" for key, value in run["settings"].items())
        lines.append(f"{run['name']}  ({settings})" if settings else run["name"])
        lines += [f"  {name}" for name in run["files"]]
    lines += ["Left out"] * bool(left_out) + [f"  {it}: {why}" for it, why in left_out.items()]
    return "\n".join(map(printable, lines))
