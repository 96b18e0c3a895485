"""Writes a sweep as JSON, as CSV, and as a table for a terminal, Markdown or LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, written
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import DASH, J_PER_WH, PAGE_ENERGY_UNIT
from wattline.reports.export import FORMULA_START
from wattline.reports.markup import TextTable
from wattline.reports.report import Report, plain
from wattline.reports.statement import Total
from wattline.reports.sweep import BILLED, FIGURES, FLAGS, RunGroup, Sweep, SweepRun
from wattline.reports.terminal import Terminal
from wattline.reports.verdict import caveats, sweep_notes, sweep_verdict, unmarked

MAX_SETTING_COLUMNS = 6
# Scripts may read a CSV table by position, so the columns that came later follow all the others.
ADDED_FIGURES = ("test", "cpu_energy_j", "ram_energy_j", *BILLED)
ADDED = ("resumed_from", "resumes", "host_estimated", "work_guessed", "unchecked", "currency")
FIRST_GROUP_FLAGS = ("simulated", "split_guessed", "duration_estimated", "job_guessed")


def setting_text(group: RunGroup, key: str) -> str:
    values = {run.settings.get(key) for run in group.runs}
    if len(values) > 1:
        return f"{len(values)} values"
    return DASH if (value := values.pop()) is None else written(value)


def count_text(group: RunGroup) -> str:
    """Writes how many runs were averaged, as in "2 of 3"."""
    count, total = len(group.counted), len(group.runs)
    return f"{count:,}" if count == total else f"{count:,} of {total:,}"


def sweep_json(sweep: Sweep) -> Report:
    """Returns what `wattline runs --json` prints."""
    total = Total(sweep.runs, sweep.tariff)
    return {
        **sweep.ranked_by(),
        "throughput_unit": sweep.rate_unit,
        "energy_unit": sweep.energy_unit,
        "runs": [plain(run.record()) for run in sweep.runs],
        "groups": [_group_record(sweep, group) for group in sweep.groups],
        "total": total.to_json(),
        "runs_lacking": total.lacking,
        "rates": asdict(sweep.tariff),
        "verdict": unmarked(" ".join([sweep_verdict(sweep), *caveats(sweep)])),
        "notes": sweep_notes(sweep),
    }


def _group_record(sweep: Sweep, group: RunGroup) -> Report:
    config: Report = dict(group.settings)
    if sweep.group_by is None and (summary := group.runs[0].summary):
        config |= {k: v for k, v in summary.config.items() if k not in sweep.bookkeeping}
    top = next(iter(sweep.ranked), group)
    gaps = {it: group.spread(it).minus(top.spread(it)) for it in sweep.known if group is not top}
    return {
        "config": config,
        "runs": [run.name for run in group.runs],
        "count": len(group.counted),
        **{it: {"mean": group.spread(it).mean, "sd": group.spread(it).sd} for it in FIGURES},
        "best_tradeoff": group in sweep.best_tradeoffs,
        "minus_best_group": {name: plain(gap._asdict()) for name, gap in gaps.items() if gap},
    }


def text_table(
    sweep: Sweep,
    groups: Sequence[RunGroup] | None = None,
    keys: Sequence[str] | None = None,
    figures: Sequence[str] | None = None,
) -> TextTable:
    """Return a row for each group. By default the best comes first, and all figures show."""
    groups = sweep.best_first if groups is None else groups
    keys = (sweep.group_by or sweep.keys[:MAX_SETTING_COLUMNS]) if keys is None else keys
    figures = sweep.known if figures is None else figures
    columns = sweep.columns()
    settings = [[setting_text(group, key) for key in keys] for group in groups]
    # Groups that their settings tell apart need no name.
    apart = len(set(map(tuple, settings))) == len(groups) and all(g.settings for g in groups)
    named = not (sweep.grouped and keys and apart)
    rows = [
        [group.label] * named
        + cells
        + [count_text(group) if sweep.grouped else group.runs[0].left_out or group.runs[0].state]
        + [group.text(name, columns[name]) for name in figures]
        for group, cells in zip(groups, settings, strict=True)
    ]
    header = ["Name"] * named + [*keys, "Runs" if sweep.grouped else "Status"]
    problems = [f"{run.name} cannot be read. {run.problem}" for run in sweep.runs if run.problem]
    notes = [*map(unmarked, caveats(sweep)), *sweep_notes(sweep), *problems]
    titles = [columns[name].title for name in figures]
    return TextTable(header + titles, rows, len(header) - sweep.grouped, notes)


def print_sweep(out: Terminal, sweep: Sweep) -> None:
    """Print the table and the verdict. A group's name stands for its settings, to save width."""
    table = text_table(sweep, keys=() if sweep.grouped else None)
    out.table(table.header, table.rows, table.text_columns)
    out.paragraph(unmarked(sweep_verdict(sweep)), style="bold")
    for note in table.notes:
        out.say(note)
    for run in sweep.runs:
        if run.resumes:
            out.say(f"If {run.name} continues {run.resumes.name}, put their files in one folder.")


def runs_frame(sweep: Sweep, runs: Sequence[SweepRun] | None = None) -> pd.DataFrame:
    """Return a row for each run, with a column `config.KEY` for each setting that differs."""
    keys = [key for key in sweep.differing if key not in (GPU_MODEL, POWER_LIMIT)]
    rows = [run.record() | _units(sweep) | _settings(run, keys) for run in runs or sweep.runs]
    # Its type is object, so that a whole number stays whole beside a missing one.
    table = pd.DataFrame(rows or {"name": []}, dtype=object)
    return _to_end(table.drop(columns=["config", "score"], errors="ignore"), *ADDED_FIGURES, *ADDED)


def groups_frame(sweep: Sweep, groups: Sequence[RunGroup]) -> pd.DataFrame:
    """Return a row for each group, with such columns as `best_mean`, `best_sd` and `best_n`."""
    rows = [
        {"name": it.label, "runs": len(it.runs), "averaged": len(it.counted)}
        | _settings(it, sweep.group_by or sweep.keys)
        | {f"{f}_{part}": getattr(it.spread(f), part) for f in FIGURES for part in Spread._fields}
        | _units(sweep)
        | {flag: it.has(flag) for flag in (*FIRST_GROUP_FLAGS, *FLAGS)}
        for it in groups
    ]
    added = (f"{figure}_{part}" for figure in ADDED_FIGURES for part in Spread._fields)
    return _to_end(pd.DataFrame(rows, dtype=object), *added, "currency")


def _to_end(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table[sorted(table.columns, key=columns.__contains__)]


def _settings(row: SweepRun | RunGroup, keys: Sequence[str]) -> Report:
    return {f"config.{it}".encode(errors="replace").decode(): row.settings.get(it) for it in keys}


def _units(sweep: Sweep) -> Report:
    metric = sweep.ranking.label if sweep.ranking else None
    of_work = {"throughput_unit": sweep.rate_unit, "energy_unit": sweep.energy_unit}
    return {"metric": metric, **of_work, "currency": sweep.tariff.currency}


def as_csv(table: pd.DataFrame) -> str:
    """Write a table with all its digits, and with no text that a spreadsheet would run.

    From a page in watt-hours, each column of joules also comes in those, as `energy_wh`.
    """
    if PAGE_ENERGY_UNIT.get() == "Wh":
        joules = table.filter(regex=r"^\w*energy_j(_mean|_sd)?$").astype(float)
        table = table.join(joules.rename(columns=lambda it: it.replace("_j", "_wh")) / J_PER_WH)
    text = table.replace(FORMULA_START, "'", regex=True).to_csv(index=False, lineterminator="\n")
    return text.encode(errors="replace").decode()
