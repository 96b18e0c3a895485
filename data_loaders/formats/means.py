"""What logs of mean power share: CodeCarbon, carbontracker and nvitop give no single readings."""

from abc import abstractmethod

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.parser import Parser
from wattline.data_loaders.tables import Fact, GpuInfo, SourceInfo, Tables, table_of_rows

ROUNDING_S = 1.0  # spans this close together follow one another
MEANS_ONLY = (
    "{} logs means, not samples. So there is no peak, and the energy of a span shorter than those"
    " that it logged is an estimate."
)


class MeansParser(Parser):
    """Writes each span of time as two samples of its mean power, so that its energy is exact."""

    def __init__(self, info: SourceInfo, warning: str, if_no_power: str) -> None:
        """`warning` is shown with the run. A file with no span is refused with `if_no_power`."""
        self.info, self._if_no_power = info, if_no_power
        info.note("warning", warning)
        self.ends_s: dict[str, float] = {}  # of each GPU's latest span
        self.facts: list[Fact] = []
        self._rows: list[tuple[float, str, float, bool, bool]] = []

    @abstractmethod
    def read(self, lines: list[str], first_line: int) -> None:
        """Call `add_span` or `add_next_span` for each span in these lines."""

    def feed(self, block: bytes, first_line: int) -> Tables:
        self._rows, self.facts = [], []
        self.read(block.decode().split("\n"), first_line)
        columns = "time_s", "gpu", "power_w", "after_gap", "is_mean"
        return Tables(samples=table_of_rows(columns, self._rows), facts=self.facts)

    def finish(self, tail: bytes, line: int) -> Tables:
        found = self.feed(tail, line)
        if not self.ends_s:
            raise LoadError(self._if_no_power)
        return found

    def add_span(self, gpu: str, start_s: float, end_s: float, power_w: float, gap: bool) -> None:
        """Add a span at exactly these times. `gap` says that nothing was measured before it."""
        self._rows += [(start_s, gpu, power_w, gap, True), (end_s, gpu, power_w, False, True)]
        self.ends_s[gpu] = max(end_s, self.ends_s.get(gpu, end_s))
        self.info.gpus.setdefault(("", gpu), GpuInfo())

    def add_next_span(self, gpu: str, start_s: float, seconds: float, power_w: float) -> None:
        """Add a span. If it overlaps or nearly meets the GPU's last one, it starts at its end."""
        last_s = self.ends_s.get(gpu, start_s)
        gap = start_s > last_s + ROUNDING_S
        start_s = start_s if gap else last_s
        self.add_span(gpu, start_s, start_s + seconds, power_w, gap)
