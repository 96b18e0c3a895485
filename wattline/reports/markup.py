"""Writes a table as Markdown or LaTeX, in which any text of the user's stays text."""

import re
import unicodedata
from typing import NamedTuple

from wattline.analysis.units import DASH
from wattline.reports.terminal import printable

SPELLINGS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, it would open an optional argument
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    "−": "$-$",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "≈": r"$\approx$",
    "µ": r"$\mu$",
    "₂": r"\textsubscript{2}",
    DASH: r"\textendash{}",
}
# pdfLaTeX knows Greek only in formulas, by Unicode's names but for lambda. It has no omicron.
SPELLINGS |= {
    letter: rf"$\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
# What pdfLaTeX's default fonts lack: all but most of Latin-1 and Latin Extended-A, and some signs.
LACKING = re.compile("(?:[^ -ž—\u2018\u2019“”‡•…€]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])+")


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the rest align right
    notes: list[str]
    notes_lead: bool = False  # they are a paragraph before the table, and no footnote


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


def latex(text: str) -> str:
    """Write any text so that pdfLaTeX compiles it as text, with no package."""
    text = unicodedata.normalize("NFC", printable(text)).translate(str.maketrans(SPELLINGS))
    # Braces keep `--lr` from becoming a dash.
    text = re.sub(r"([-',])(?=\1)", r"\1{}", text)
    return LACKING.sub(_where_possible, text)


def _where_possible(letters: re.Match[str]) -> str:
    """Keep the letters for XeLaTeX and LuaLaTeX. pdfLaTeX gets `e` for `ę`, or else their codes."""
    bare = (re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", it)) for it in letters[0])
    spelled = (plain or f"(U+{ord(it):04X})" for it, plain in zip(letters[0], bare, strict=True))
    return rf"{{\ifdefined\Umathcode {letters[0]}\else {''.join(spelled)}\fi}}"
