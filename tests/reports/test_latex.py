import subprocess

import pytest

from tests.reports.test_sweep import trial
from wattline.analysis.energy.cost import Tariff
from wattline.reports.markup import as_latex, latex
from wattline.reports.statement import statement_table
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.sweep_table import text_table

NAMES = [
    r"\undefined{ $x^_ 100% & #1 ~ }} \\ \end{tabular} \fi ^^M",
    "[1cm] *",
    "line\n\nbreak\t\0\ud800",
    "模型 модель نموذج 🙂 Δλ Wałęsa Việt e\N{COMBINING ACUTE ACCENT} \uff04",
    "".join(map(chr, [*range(0x20, 0x400), *range(0x2000, 0x2100)])),
]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("--lr ?`", r"-{}-lr ?\textasciigrave{}"),
        ("λ≈−1 é", r"$\lambda$$\approx$$-$1 é"),
        ("模 ę", r"{\ifdefined\Umathcode 模\else (U+6A21)\fi} {\ifdefined\Umathcode ę\else e\fi}"),
    ],
)
def test_what_pdflatex_would_change_or_refuse_is_spelled(name, written):
    assert latex(name) == written


@pytest.mark.parametrize("engine", ["pdflatex", "lualatex"])
def test_the_tables_and_the_statement_compile_whatever_the_names(program, tmp_path, engine):
    runs = [trial(name, 100 + n, 0.9 - n / 10, **{name[:40]: name}) for n, name in enumerate(NAMES)]
    runs.append(NamedSummary(NAMES[3], None, NAMES[0]))
    tariff = Tariff(0.3, "₹$%", 400, 1.2)
    tables = [text_table(Sweep(runs, tariff=tariff))]
    for first in range(len(NAMES)):  # each name is the best run's in one statement
        tables.append(statement_table(Sweep(runs[first:], tariff=tariff)))
    document = [r"\documentclass{article}\usepackage{booktabs}\begin{document}"]
    document += [*map(as_latex, tables), r"\typeout{All was read}\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(document), encoding="utf-8")
    command = [program(engine), "--draftmode", "--interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"All was read" in done.stdout
