"""Reads the search box: words to find, and conditions such as `lr<0.01` or `status=failed`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, Value, comparable
from wattline.analysis.units import J_PER_WH
from wattline.reports.sweep import SweepRun
from wattline.store.catalog import ListedRun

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


@dataclass(frozen=True)
class Condition:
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
    """A run passes if it has every word in its name or its files' paths, and meets each condition.

    A condition on a key that the run lacks is looked for as a word, since folders are often named
    like `lr=0.1`.
    """

    def __init__(self, text: str) -> None:
        self._terms: list[tuple[str, Condition | None]] = []
        self.on_figures: list[Condition] = []
        for word in re.sub(rf"\s*({_SIGNS})\s*", r"\1", " ".join(text.casefold().split())).split():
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


def _meets(listed: ListedRun, word: str, condition: Condition | None) -> bool:
    if condition and listed.summary:
        if condition.key == "status":
            return condition.holds_for(listed.summary.status.state)
        settings, key = listed.summary.settings, condition.key
        names = [k for k in settings if k.casefold() == key or k == ALIASES.get(key)]
        names = names or [k for k in settings if k.casefold().endswith(f".{key}")]
        if names == [GPU_MODEL] and condition.sign in ("=", "!="):
            found = str(condition.value) in str(settings[GPU_MODEL]).casefold()
            return found == (condition.sign == "=")
        if names or condition.sign == "!=":
            return condition.holds_for(settings[names[0]] if names else None)
    files = [file.path for file in listed.run.present] if listed.run else []
    return word in " ".join([listed.name, *files]).casefold()
