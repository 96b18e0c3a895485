"""Writes any text so that pdfLaTeX compiles it as text, with no package."""

import re
import unicodedata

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


def latex(text: str) -> str:
    text = unicodedata.normalize("NFC", printable(text)).translate(str.maketrans(SPELLINGS))
    # Braces keep `--lr` from becoming a dash.
    text = re.sub(r"([-',])(?=\1)", r"\1{}", text)
    return LACKING.sub(_where_possible, text)


def _where_possible(letters: re.Match[str]) -> str:
    """Keep the letters for XeLaTeX and LuaLaTeX. pdfLaTeX gets `e` for `ę`, or else their codes."""
    bare = (re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", it)) for it in letters[0])
    spelled = (plain or f"(U+{ord(it):04X})" for it, plain in zip(letters[0], bare, strict=True))
    return rf"{{\ifdefined\Umathcode {letters[0]}\else {''.join(spelled)}\fi}}"
