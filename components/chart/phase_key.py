"""The key to a chart's bands and evaluation marks, for the page and for exported pictures."""

from typing import NamedTuple

from wattline.analysis.kinds import SHADED
from wattline.analysis.timeline import Timeline
from wattline.components.chart.figure import Json, key_trace
from wattline.components.chart.palette import Palette


class KeyEntry(NamedTuple):
    label: str
    swatch: str = ""  # the classes of its swatch on the page. A remark has none.
    explanation: str | None = None

    def trace(self, palette: Palette) -> Json:
        """Returns this entry for the legend of a saved picture."""
        color = palette.kinds.get(self.swatch.rpartition(" ")[2], palette.card)
        return key_trace(self.label, color, "square" if "band" in self.swatch else "line-ns-open")


def phase_key(timeline: Timeline) -> list[KeyEntry]:
    shaded = [group for group in timeline.groups if group.shaded]
    key = [
        KeyEntry(kind.capitalize(), f"band {kind}")
        for kind in SHADED
        if any(len(group.phase_totals.blocks[kind]) for group in shaded)
    ]
    if inferred := [group for group in shaded if group.inferred]:
        whose = "" if len(inferred) == len(shaded) else " for the log"
        if any(group.estimated for group in inferred):
            why = "Worked out from the durations that the log states"
            key.append(KeyEntry(f"estimated{whose}", explanation=why))
        else:
            why = "Worked out from the times of the log's lines"
            key.append(KeyEntry(f"inferred{whose}", explanation=why))
    if any(len(group.eval_marks.at) for group in timeline.groups):
        why = "The log says when it ended, but not how long it took"
        beside_bands = any(entry.label == "Eval" for entry in key)
        key.insert(
            0, KeyEntry("Eval, length unknown" if beside_bands else "Evaluation", "line eval", why)
        )
    return key
