"""Samples for logs that give the mean power over a span of time, and no single readings."""

import pandas as pd

from wattline.data_loaders.tables import GpuInfo, SourceInfo, table_of_rows

ROUNDING_S = 1.0  # spans this close together follow one another


class MeanSpans:
    """Gives each span as two samples of its mean, one at each end, so that energy is exact."""

    def __init__(self, info: SourceInfo, tool: str) -> None:
        info.note(
            "warning",
            f"{tool} logs means, not samples. So there is no peak, and the energy of a span"
            " shorter than those that it logged is an estimate.",
        )
        self._info = info
        self._rows: list[tuple[float, str, float, bool, bool]] = []
        self.ends_s: dict[str, float] = {}  # of each GPU's latest span

    def add(self, gpu: str, start_s: float, seconds: float, power_w: float) -> None:
        """Add a GPU's next span. One that would overlap the span before is moved to its end."""
        end_s = self.ends_s.get(gpu, start_s)
        after_gap = start_s > end_s + ROUNDING_S
        start_s = start_s if after_gap else end_s
        self.ends_s[gpu] = start_s + seconds
        self._rows.append((start_s, gpu, power_w, after_gap, True))
        self._rows.append((start_s + seconds, gpu, power_w, False, True))
        self._info.gpus.setdefault(("", gpu), GpuInfo())

    def take(self) -> pd.DataFrame | None:
        """Return the samples of the spans that were added since the last call."""
        rows, self._rows = self._rows, []
        return table_of_rows(("time_s", "gpu", "power_w", "after_gap", "is_mean"), rows)
