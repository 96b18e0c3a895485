"""Finds a text log's configurations, dataset statistics, and the titles of its trainings."""

import re

import numpy as np

from wattline.data_loaders.limits import Limits
from wattline.data_loaders.tables import Fact, SourceInfo
from wattline.data_loaders.text import configs
from wattline.data_loaders.text.block import LineBlock
from wattline.data_loaders.text.statistics import StatisticsReader
from wattline.data_loaders.text.wording import Wording

_MAX_TITLES, _MAX_TITLE_CHARS = 2_000, 120
# Such as `=== Baseline ===` or `Fold 2/5`. Those with the first words recur within one training.
_TRAINING_TITLE = re.compile(
    r"(?i)(?!.*(?:epoch|eval|valid|test|result|summary|config|argum))"
    r"(?:[=#*~>-]{2,} ?[a-z].*[=#*~<-]{2}"
    r"|(?:[=#*~>-]+ ?)?(?:(?:starting|running|training|begin|start) )?"
    r"(?:fold|trial|seed|run|experiment|stage|model)"
    r"(?: #?0(?: ?(?:of|/) ?0)?(?:[:,] .*)?| ?[:=] ?[\w.-]+))"
)


class FactFinder:
    """Gathers configurations that span several lines, and reads those that have only one."""

    def __init__(self, limits: Limits, info: SourceInfo) -> None:
        self._limits, self._info = limits, info
        self._entries: configs.ConfigEntries | None = None
        self._statistics = StatisticsReader()
        self._only_entries = True  # the file has had nothing else so far

    def read(self, block: LineBlock, wordings: list[Wording]) -> list[Fact]:
        ids = block.shape_ids
        found: list[Fact] = []
        kinds = [it.kind for it in wordings]
        is_title = [_is_training_title(it) for it in wordings]
        has_fact = np.isin(kinds, ("entry", "title", "dump", "statistics")) | is_title
        # Any other line ends the configuration above it.
        endings = np.cumsum(~np.isin(kinds, ("entry", "title", "filler", "blank"))[ids])
        self._only_entries &= not endings[-1]
        ended = 0
        for row in np.flatnonzero(has_fact[ids]).tolist():
            wording, line = wordings[ids[row]], int(block.lines[row])
            if endings[row] > ended:
                found, ended = found + self.close(), endings[row]
            text = block.text(row, wording.shape, (wording.prefix.end, len(wording.shape)))
            if is_title[ids[row]] and len(self._info.titles) < _MAX_TITLES:
                self._info.titles[line] = text.strip("=#*~>< -\t")
            found += self._visit(wording, text, line)
        if any(it.kind == "dataset" or "srcdict" in it.values for it in found):
            self._info.format = "fairseq preprocess"
        return found + (self.close() if endings[-1] > ended else [])

    def close(self, at_end: bool = False) -> list[Fact]:
        """End the open run of entries, and return the configuration that it held, if any."""
        entries, self._entries = self._entries, None
        fact = entries.fact(at_end and self._only_entries) if entries else None
        return [fact] if fact else []

    def _visit(self, wording: Wording, text: str, line: int) -> list[Fact]:
        fact, kind, is_indented = None, wording.kind, text[:1].isspace()
        if kind == "statistics":
            fact = self._statistics.read(text.strip(), line)
        elif kind == "dump" and len(wording.shape) > configs.MAX_DUMP:
            note = f"A configuration of over {configs.MAX_DUMP:,} characters was left out."
            self._info.note("skipped", note, [line])
        elif kind == "dump":
            fact = configs.read_dump(text, line, self._limits)
        elif kind == "title" and not (self._entries and (is_indented or "_" in text)):
            closed = self.close()
            self._entries = configs.ConfigEntries(text.strip(" \t-=*#:({"), line + 1)
            return closed
        elif kind in ("entry", "title") and (self._entries or not is_indented):
            # An indented line that starts nothing is a traceback's code, or a model's layer.
            self._entries = self._entries or configs.ConfigEntries(None, line)
            self._entries.add(text, self._limits)
        return [fact] if fact else []


def _is_training_title(wording: Wording) -> bool:
    if wording.measures or len(wording.shape) - wording.prefix.end > _MAX_TITLE_CHARS:
        return False
    return bool(_TRAINING_TITLE.fullmatch(wording.shape[wording.prefix.end :].strip()))
