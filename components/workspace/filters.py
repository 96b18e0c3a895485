"""Reads the search box: words to find, and conditions such as `lr<0.01` or `status=failed`."""

import operator
import re
import time
from calendar import month_abbr, month_name
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, Value, comparable
from wattline.analysis.units import J_PER_WH
from wattline.reports.summary import Summary
from wattline.reports.sweep import SweepRun
from wattline.store.catalog import ListedRun
from wattline.store.runs.stored_run import DEFAULT_PROJECT

OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
ALIASES = {"gpu": GPU_MODEL, "power_limit": POWER_LIMIT}
# Each figure that can be filtered on, and how many of its own unit make the one that is typed.
FIGURES = {"best": ("best", 1.0), "energy": ("energy_j", J_PER_WH), "duration": ("duration_s", 1.0)}
_SIGNS = "|".join(OPERATORS)
_MONTHS = {names[n].lower(): n for names in (month_abbr, month_name) for n in range(1, 13)}
_SPELLED_DATE = re.compile(rf"(?<![^ <>=])(?:(\d\d?) )?({'|'.join(_MONTHS)}) ((?:19|20)\d\d)\b,?")


class Condition(NamedTuple):
    key: str
    sign: str
    value: Value

    def holds_for(self, found: Value | None) -> bool:
        if isinstance(found, str) and isinstance(self.value, str):
            return OPERATORS[self.sign](found.casefold(), self.value)
        if found is None or isinstance(found, str) or isinstance(self.value, str):
            return self.sign == "!="
        return OPERATORS[self.sign](found, self.value)


class RunFilter:
    """A run passes if it has every word, and meets each condition.

    A word may be in its name, project, user, tags, script, paths or configuration's values, or be
    the date that it ran. A condition on a key that the run lacks is looked for as a word, since
    folders are often named like `lr=0.1`.
    """

    def __init__(self, text: str) -> None:
        self._terms: list[tuple[str, Condition | None]] = []
        self.on_figures: list[Condition] = []
        text = _with_iso_dates(" ".join(text.casefold().split()))
        for word in re.sub(rf"\s*({_SIGNS})\s*", r"\1", text).split():
            match = re.fullmatch(rf"([^<>=!]+)({_SIGNS})([^=]+)", word)
            condition = Condition(match[1], match[2], comparable(match[3])) if match else None
            if condition and condition.key in FIGURES:
                self.on_figures.append(condition)
            else:
                self._terms.append((word, condition))

    def passes(self, listed: ListedRun) -> bool:
        """Tests all but the conditions on figures, which depend on how the runs are ranked."""
        return all(_meets(listed, word, condition) for word, condition in self._terms)

    def figures_pass(self, run: SweepRun) -> bool:
        for condition in self.on_figures:
            figure, unit = FIGURES[condition.key]
            if (value := run.figures[figure]) is None or not condition.holds_for(value / unit):
                return False
        return True


def _with_iso_dates(text: str) -> str:
    """Writes "3 mar 2026", as the table has it, and "march 2026" as 2026-03-03 and 2026-03."""

    def iso(found: re.Match[str]) -> str:
        day, month, year = found.groups()
        return f"{year}-{_MONTHS[month]:02}" + (f"-{day:0>2}" if day else "")

    return _SPELLED_DATE.sub(iso, text)


def _meets(listed: ListedRun, word: str, condition: Condition | None) -> bool:
    day = time.strftime("%Y-%m-%d", time.localtime(listed.started_at)) if listed.started_at else ""
    labels = _labels(listed)
    if condition:
        typed = word.partition(condition.sign)[2]
        if condition.key in ("date", "ran"):  # a month stands for all its days
            return bool(day) and OPERATORS[condition.sign](day[: len(typed)], typed)
        if labels.get(condition.key) and condition.sign in ("=", "!="):
            return (typed in labels[condition.key]) == (condition.sign == "=")
        if listed.summary and (holds := _holds(listed.summary, condition)) is not None:
            return holds
    if re.fullmatch(r"\d{4}(-\d\d){1,2}", word) and day.startswith(word):
        return True
    texts = [listed.name, *chain(*labels.values())]
    texts += map(str, listed.summary.config.values() if listed.summary else ())
    if run := listed.run:  # its place in its folder is found whatever it is called now
        texts += ["/".join([*labels["project"], run.origin or ""]), *(f.path for f in run.present)]
    return word in " ".join(texts).casefold()


def _labels(listed: ListedRun) -> dict[str, list[str]]:
    if (run := listed.run) is None:
        return {}
    # The words of the default project's name would find every loose run.
    project = run.project if run.project != DEFAULT_PROJECT else None
    found = {"project": project, "user": run.user, "script": run.script}
    labels = {key: [text.casefold()] if text else [] for key, text in found.items()}
    return labels | {"tag": [tag.casefold() for tag in run.tags]}


def _holds(summary: Summary, condition: Condition) -> bool | None:
    """Tests the status or a setting. Returns None if the run has no such setting to match."""
    if condition.key == "status":
        return condition.holds_for(summary.status.state)
    settings, key = summary.settings, condition.key
    names = [k for k in settings if k.casefold() == key or k == ALIASES.get(key)]
    names = names or [k for k in settings if k.casefold().endswith(f".{key}")]
    if names == [GPU_MODEL] and condition.sign in ("=", "!="):
        found = str(condition.value) in str(settings[GPU_MODEL]).casefold()
        return found == (condition.sign == "=")
    if names or condition.sign == "!=":
        return condition.holds_for(settings[names[0]] if names else None)
    return None
