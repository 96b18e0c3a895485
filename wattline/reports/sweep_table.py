"""Writes a sweep as JSON, as CSV, and as a table for a terminal, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import pandas as pd

from wattline.analysis.energy.cost import Tariff
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, written
from wattline.analysis.units import (
    DASH,
    PAGE_ENERGY_UNIT,
    format_duration,
    format_energy,
    format_watt_hours,
)
from wattline.reports.export import FORMULA_START
from wattline.reports.latex import latex
from wattline.reports.report import Report
from wattline.reports.sweep import FIGURES, RunGroup, Spread, Sweep, SweepRun
from wattline.reports.terminal import Terminal, printable
from wattline.reports.total import Total
from wattline.reports.verdict import format_figure, sweep_notes, sweep_verdict, with_spread

MAX_SETTING_COLUMNS = 6
_GUESSES = ["split_guessed", "duration_estimated", "job_guessed", "work_guessed"]
GROUP_CAVEATS = ["simulated", *_GUESSES, "unchecked"]  # a group has each that any of its runs has


class FigureColumn(NamedTuple):
    title: str
    write: Callable[[float | None], str]


def figure_columns(sweep: Sweep) -> dict[str, FigureColumn]:
    """Returns the title and the format of each of FIGURES."""
    best = f"Best {sweep.ranking.label}" if sweep.ranking else "Best metric"
    per_unit = FigureColumn(f"J/{sweep.energy_unit}", format_figure)
    if PAGE_ENERGY_UNIT.get():
        per_unit = FigureColumn(f"Energy/{sweep.energy_unit}", format_energy)
    return {
        "best": FigureColumn(best, format_figure),
        "test": FigureColumn("On the test set", format_figure),
        "energy_j": FigureColumn("GPU energy", format_watt_hours),
        "duration_s": FigureColumn("Duration", format_duration),
        "throughput": FigureColumn(f"{sweep.rate_unit.title()}s/s", format_figure),
        "unit_energy_j": per_unit,
    }


def known_figures(sweep: Sweep) -> list[str]:
    return [name for name in FIGURES if any(run.figures[name] is not None for run in sweep.runs)]


def qualifier(runs: Sequence[SweepRun], figure: str) -> str:
    """Returns what goes before a figure that is an estimate or a lower bound."""
    summaries = [run.summary for run in runs if run.summary and run.figures[figure] is not None]
    if figure == "energy_j" and summaries and all(each.energy_partial for each in summaries):
        return "≥ "
    estimated = any(each.duration_estimated for each in summaries)
    return "about " if figure == "duration_s" and estimated else ""


def figure_text(group: RunGroup, figure: str, column: FigureColumn) -> str:
    """Writes a lone run's own figure, or a group's mean and standard deviation."""
    if len(group.runs) == 1:
        spread, runs = Spread.of([group.runs[0].figures[figure]]), group.runs
    else:
        spread, runs = group.spread(figure), group.counted
    if not spread.n:
        return DASH
    fewer = f" (of {spread.n})" if spread.n < len(runs) else ""
    guessed = figure == "energy_j" and any(run.summary and run.summary.job_guessed for run in runs)
    of_work = figure in ("throughput", "unit_energy_j") and any(run.work_guessed for run in runs)
    marks = " †" * guessed + " ‡" * of_work
    return qualifier(runs, figure) + with_spread(spread, column.write) + fewer + marks


def setting_text(group: RunGroup, key: str) -> str:
    values = {run.settings.get(key) for run in group.runs}
    if len(values) > 1:
        return f"{len(values)} values"
    return DASH if (value := values.pop()) is None else written(value)


def count_text(group: RunGroup) -> str:
    """Writes how many runs were averaged, as in "2 of 3"."""
    count, total = len(group.counted), len(group.runs)
    return f"{count:,}" if count == total else f"{count:,} of {total:,}"


def sweep_json(sweep: Sweep, tariff: Tariff) -> Report:
    """Returns what `wattline runs --json` prints."""
    total = Total(sweep.runs, tariff)
    return {
        **sweep.ranked_by(),
        "throughput_unit": sweep.rate_unit,
        "energy_unit": sweep.energy_unit,
        "runs": [run_record(run) for run in sweep.runs],
        "groups": [_group_record(sweep, group) for group in sweep.groups],
        "total": total.to_json(),
        "runs_lacking": total.lacking,
        "rates": asdict(tariff),
        "verdict": "".join(sweep_verdict(sweep)),
        "notes": sweep_notes(sweep),
    }


def run_record(run: SweepRun) -> Report:
    summary = run.summary
    marks = ("simulated", "duration_estimated", "energy_partial", "job_guessed", "unchecked")
    return {
        "name": run.name,
        "config": summary.config if summary else {},
        "status": run.state,
        **run.figures,
        "score": asdict(run.score) if run.score else None,
        "gpu_model": summary.gpu_model if summary else None,
        "power_limit_w": summary.power_limit_w if summary else None,
        "left_out": run.left_out,
        "work_guessed": run.work_guessed,
        "problem": run.problem,
        "split_guessed": run.split_guessed,
        "best_from_percent": run.from_percent,
    } | {mark: bool(summary and getattr(summary, mark)) for mark in marks}


def _group_record(sweep: Sweep, group: RunGroup) -> Report:
    config: dict[str, Any] = dict(group.settings)
    if sweep.group_by is None and (summary := group.runs[0].summary):
        config |= {k: v for k, v in summary.config.items() if k not in sweep.bookkeeping}
    spreads = {name: group.spread(name) for name in FIGURES}
    return {
        "config": config,
        "runs": [run.name for run in group.runs],
        "count": len(group.counted),
        **{name: {"mean": spread.mean, "sd": spread.sd} for name, spread in spreads.items()},
        "best_tradeoff": group in sweep.best_tradeoffs,
    }


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the rest align right
    notes: list[str]
    notes_lead: bool = False  # they are a paragraph before the table, and no footnote


def text_table(
    sweep: Sweep,
    groups: Sequence[RunGroup] | None = None,
    keys: Sequence[str] | None = None,
    figures: Sequence[str] | None = None,
) -> TextTable:
    """Returns a row for each group. By default the best comes first, and all figures show."""
    groups = list(dict.fromkeys([*sweep.ranked, *sweep.groups])) if groups is None else groups
    keys = (sweep.group_by or sweep.keys[:MAX_SETTING_COLUMNS]) if keys is None else keys
    figures = known_figures(sweep) if figures is None else figures
    columns = figure_columns(sweep)
    settings = [[setting_text(group, key) for key in keys] for group in groups]
    # Groups that their settings tell apart need no name.
    apart = len(set(map(tuple, settings))) == len(groups) and all(g.settings for g in groups)
    named = not (sweep.grouped and keys and apart)
    rows = [
        [group.label] * named
        + cells
        + [count_text(group) if sweep.grouped else group.runs[0].left_out or group.runs[0].state]
        + [figure_text(group, name, columns[name]) for name in figures]
        for group, cells in zip(groups, settings, strict=True)
    ]
    header = ["Name"] * named + [*keys, "Runs" if sweep.grouped else "Status"]
    problems = [f"{run.name} cannot be read. {run.problem}" for run in sweep.runs if run.problem]
    return TextTable(
        header + [columns[name].title for name in figures],
        rows,
        len(header) - sweep.grouped,
        sweep_notes(sweep) + problems,
    )


def print_sweep(out: Terminal, sweep: Sweep) -> None:
    table = text_table(sweep)
    out.table(table.header, table.rows)
    out.paragraph("".join(sweep_verdict(sweep)), style="bold")
    for note in table.notes:
        out.say(note)


def as_markdown(table: TextTable) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", printable(cell))

    rule = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
    rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return _with_notes(table, lines, text(" ".join(table.notes)))


def _with_notes(table: TextTable, lines: list[str], notes: str) -> str:
    blocks = [notes, "\n".join(lines)] if table.notes_lead else ["\n".join(lines), notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(table: TextTable) -> str:
    header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in [table.header, *table.rows])
    alignment = ("l" * table.text_columns).ljust(len(table.header), "r")
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    notes = latex(" ".join(table.notes))
    notes = notes if table.notes_lead or not notes else rf"{{\footnotesize {notes}}}"
    return "% Needs \\usepackage{booktabs}\n" + _with_notes(table, lines, notes)


def runs_frame(sweep: Sweep, runs: Sequence[SweepRun] | None = None) -> pd.DataFrame:
    """Return a row for each run, with a column `config.KEY` for each setting that differs."""
    runs = sweep.runs if runs is None else runs
    keys = [key for key in sweep.differing if key not in (GPU_MODEL, POWER_LIMIT)]
    table = pd.DataFrame(map(run_record, runs), dtype=object)
    table = table.drop(columns=["config", "score"], errors="ignore").assign(**_units(sweep))
    return table.join(_settings_frame(runs, keys))


def groups_frame(sweep: Sweep, groups: Sequence[RunGroup]) -> pd.DataFrame:
    """Return a row for each group, with each figure's mean, standard deviation and count."""
    sizes = [(group.label, len(group.runs), len(group.counted)) for group in groups]
    parts = [pd.DataFrame(sizes, columns=["name", "runs", "averaged"], dtype=object)]
    parts.append(_settings_frame(groups, sweep.group_by or sweep.keys))
    parts += [pd.DataFrame(g.spread(it) for g in groups).add_prefix(f"{it}_") for it in FIGURES]
    runs = runs_frame(sweep, [run for group in groups for run in group.runs])
    caveats = runs[GROUP_CAVEATS].groupby(parts[0].index.repeat(parts[0]["runs"])).any()
    return pd.concat(parts, axis=1).assign(**_units(sweep)).join(caveats)


def _settings_frame(rows: Sequence[SweepRun | RunGroup], keys: Sequence[str]) -> pd.DataFrame:
    """Its type is object, so that a whole number stays whole beside a missing one."""
    names = [f"config.{key}".encode(errors="replace").decode() for key in keys]
    return pd.DataFrame([[*map(it.settings.get, keys)] for it in rows], columns=names, dtype=object)


def _units(sweep: Sweep) -> Report:
    metric = sweep.ranking.label if sweep.ranking else None
    return {"metric": metric, "throughput_unit": sweep.rate_unit, "energy_unit": sweep.energy_unit}


def as_csv(table: pd.DataFrame) -> str:
    """Write a table with all its digits, and with no text that a spreadsheet would run."""
    text = table.replace(FORMULA_START, "'", regex=True).to_csv(index=False, lineterminator="\n")
    return text.encode(errors="replace").decode()
