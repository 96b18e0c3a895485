"""Checkpoints, restarts and failures, as marks for the timeline."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from wattline.columns.arrays import Ints, Mask
from wattline.data_loaders.tables import Fact

Event = Literal["checkpoint", "restart", "oom", "error", "ignored", "finish"]

_ECHO_LINES = 10  # one event is often reported on several lines, or by several ranks
_TRACEBACK_LINES = 100
_MAX_TEXT = 300
_SIGNS: dict[Event, re.Pattern[str]] = {
    "ignored": re.compile(r"^Exception ignored (?:in|while|on)\b"),
    "oom": re.compile(r"(?i)out of memory|OutOfMemory|ResourceExhausted|\bOOM when|oom.kill"),
    "error": re.compile(
        r"^(?:[\w.]{0,80}(?:Error|Exception)(?::| ?$)|KeyboardInterrupt|Killed$)"
        r"|Segmentation fault|\(core dumped\)|CANCELLED AT"
        r"|failed \(exitcode: "  # torchrun's line, and the only one if the worker was killed
    ),
    "finish": re.compile(
        r"(?i)(?:^\W{0,9}|\| )(?:training (?:is )?(?:complete[ds]?|finished|done)"
        r"|(?:finished|done|completed) training)(?! (?:for |of |the )?(?:epoch|step|fold|stage))\b"
        r"|`Trainer\.fit` stopped: `max_|Signaling Trainer to stop|\bstop(?:ped|ping) early\b"
        r"|(?:^|[^a-z ] ?)early[ -]stop(?:ped|ping)?(?: ?[.!,*]| ?$)"
        r"|\bearly[ -]?stop(?:ped|ping)? (?:is )?(?:trigger|at\b|since|due|because)"
    ),
    "restart": re.compile(
        r"(?i)^\W{0,9}(?:auto.?)?resum(?:ed|ing)\b|\bresum(?:ed|ing) (?:from|at)"
    ),
    "checkpoint": re.compile(
        r"(?i)(?<!to )(?<!be )(?<!begin )\bsav(?:e|ed|ing) (?:\w{1,12} ){0,3}"
        r"(?:checkpoint|ckpt|model|weights|snapshot)|\b(?:checkpoint|model|weights) saved\b"
    ),
}


def event_of(body: str) -> Event | None:
    return next((event for event, sign in _SIGNS.items() if sign.search(body)), None)


class EventFinder:
    def __init__(self) -> None:
        self._metric_lines = 0
        self._ignored_until = 0  # the last line on which an ignored exception's text may be
        # Its line, the metric lines before it, and its words if it is an error.
        self._last: dict[Event, tuple[int, int, str]] = {}

    def read(
        self, signs: Iterable[tuple[int, Event, str]], lines: Ints, measures: Mask
    ) -> list[tuple[int, Fact]]:
        """Return each event once, with its row. `signs` has the row and text of each mention."""
        before = self._metric_lines + np.cumsum(measures) - measures
        self._metric_lines += int(measures.sum())
        found = []
        for row, event, text in signs:
            line, text = int(lines[row]), text[:_MAX_TEXT]
            # Python prints what a destructor raised, often at a clean exit, and carries on.
            if event == "ignored" or (event == "error" and line <= self._ignored_until):
                self._ignored_until = line + _TRACEBACK_LINES if event == "ignored" else 0
                continue
            # One rank's error must not hide another's, which may be the cause of both.
            words = re.sub(r"\d+", "0", text) if event == "error" else ""
            last_line, last_before, last_words = self._last.get(event, (0, -1, ""))
            self._last[event] = (line, int(before[row]), words)
            is_near = event == "restart" or line - last_line < _ECHO_LINES
            if not (is_near and (last_before, last_words) == (before[row], words)):
                found.append((row, Fact("event", text, {"type": event}, line)))
        return found
