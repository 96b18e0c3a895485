"""Writes a sweep as JSON, as CSV, and as a table for a terminal, Markdown or LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import pandas as pd

from wattline.analysis import units
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, written
from wattline.analysis.units import DASH, J_PER_WH, PAGE_ENERGY_UNIT, format_energy
from wattline.reports.export import FORMULA_START
from wattline.reports.figures import DESCRIBED, Figure, cost_figure, format_figure, with_spread
from wattline.reports.latex import latex
from wattline.reports.report import Report, plain
from wattline.reports.sweep import FIGURES, MARKS, OF_WORK, PARTS, RunGroup, Sweep, SweepRun
from wattline.reports.terminal import Terminal, printable
from wattline.reports.total import Total
from wattline.reports.verdict import caveats, sweep_notes, sweep_verdict

MAX_SETTING_COLUMNS = 6


def figure_columns(sweep: Sweep) -> dict[str, Figure]:
    """Return the title and the format of each of FIGURES, in the page's units if there is one."""
    per_unit = Figure(f"J/{sweep.energy_unit}", format_figure)
    if PAGE_ENERGY_UNIT.get():
        least_j = min(filter(None, sweep.table["unit_energy_j"]), default=0.0)
        n, work = units.work_per_figure(sweep.energy_unit, least_j)
        per_unit = Figure(f"Energy/{work}", lambda it: format_energy(it and n * it), n)
    return DESCRIBED | {
        **{part: DESCRIBED[part]._replace(write=units.format_watt_hours) for part in PARTS},
        "best": Figure(f"Best {sweep.ranking.label if sweep.ranking else 'metric'}", format_figure),
        "throughput": Figure(f"{sweep.rate_unit.title()}s/s", format_figure),
        "unit_energy_j": per_unit,
        "cost": cost_figure(sweep.tariff.currency),
    }


def figure_text(group: RunGroup, figure: str, column: Figure) -> str:
    """Write a lone run's own figure, or a group's mean and standard deviation, with its marks."""
    spread, runs = group.shown(figure), group.counted if group.runs[1:] else group.runs
    if not spread.n:
        return DASH
    return "".join(
        [
            "≥ " * all(figure in run.partial for run in runs),
            "about " * any(figure in run.estimated for run in runs),
            with_spread(spread, column.write),
            f" (of {spread.n})" * (spread.n < len(runs)),
            " †"
            * (figure == "energy_j" and any(r.summary and r.summary.job_guessed for r in runs)),
            " ‡" * (figure in OF_WORK and any(run.work_guessed for run in runs)),
        ]
    )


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
        "runs": plain(sweep.table.to_dict("records")),
        "groups": [_group_record(sweep, group) for group in sweep.groups],
        "total": total.to_json(),
        "runs_lacking": total.lacking,
        "rates": asdict(sweep.tariff),
        "verdict": " ".join(map("".join, [sweep_verdict(sweep), *caveats(sweep)])),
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
    """Return a row for each group. By default the best comes first, and all figures show."""
    groups = list(dict.fromkeys([*sweep.ranked, *sweep.groups])) if groups is None else groups
    keys = (sweep.group_by or sweep.keys[:MAX_SETTING_COLUMNS]) if keys is None else keys
    figures = sweep.known if figures is None else figures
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
        [*map("".join, caveats(sweep)), *sweep_notes(sweep), *problems],
    )


def print_sweep(out: Terminal, sweep: Sweep) -> None:
    """Print the table and the verdict. A group's name stands for its settings, to save width."""
    table = text_table(sweep, keys=() if sweep.grouped else None)
    out.table(table.header, table.rows, table.text_columns)
    out.paragraph("".join(sweep_verdict(sweep)), style="bold")
    for note in table.notes:
        out.say(note)
    for run in sweep.runs:
        if run.resumes:
            out.say(f"If {run.name} continues {run.resumes.name}, put their files in one folder.")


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
    table = sweep.table.loc[list(runs)].drop(columns=["config", "score"]).assign(**_units(sweep))
    return table.reset_index(drop=True).join(_settings_frame(runs, keys))


def groups_frame(sweep: Sweep, groups: Sequence[RunGroup]) -> pd.DataFrame:
    """Return a row for each group, with each figure's mean, standard deviation and count."""
    sizes = [(group.label, len(group.runs), len(group.counted)) for group in groups]
    names = pd.DataFrame(sizes, columns=["name", "runs", "averaged"], dtype=object)
    means = sweep.means.loc[list(groups)].astype({f"{figure}_n": int for figure in FIGURES})
    means = means.reset_index(drop=True).assign(**_units(sweep))
    marks = sweep.table.loc[[run for group in groups for run in group.runs]][list(MARKS)]
    marks = marks.groupby(names.index.repeat(names["runs"])).any()
    return names.join([_settings_frame(groups, sweep.group_by or sweep.keys), means, marks])


def _settings_frame(rows: Sequence[SweepRun | RunGroup], keys: Sequence[str]) -> pd.DataFrame:
    """Its type is object, so that a whole number stays whole beside a missing one."""
    names = [f"config.{key}".encode(errors="replace").decode() for key in keys]
    return pd.DataFrame([[*map(it.settings.get, keys)] for it in rows], columns=names, dtype=object)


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
