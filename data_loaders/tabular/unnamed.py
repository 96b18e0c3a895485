"""Works out what a table does not name: its columns if it has no header, and each row's GPU."""

import re
from dataclasses import dataclass, replace

import numpy as np

from wattline.columns.arrays import Floats, Ints
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, POWER_UNITS
from wattline.data_loaders.tabular.head import TableHead

NO_HEADER = "Table with no header"
_LARGEST_PERCENT_OR_CELSIUS = 110
_MOST_GPUS = 16
_SLOWEST_GAP_S = 0.1  # between the rows of one poll


def guess_readings(head: TableHead) -> dict[str, str]:
    """Return the role of each column of nvidia-smi's that can be recognised by its cells."""
    units = {name: head.unit(name) for name in head.names if len(head.values(name))}
    watts = [name for name, unit in units.items() if unit in POWER_UNITS]
    sizes = [name for name, unit in units.items() if unit in MEMORY_UNITS]
    percents = [name for name, unit in units.items() if unit == "%"]
    by_units = bool(watts or sizes or percents)
    if not by_units:
        if head.choices.power or head.choices.memory or head.choices.metrics:
            return {}
        watts, sizes = _without_units(head, list(units))
    roles = dict.fromkeys(percents[:1], "utilization_pct")
    if watts:
        watts.sort(key=lambda name: _is_steady(head, name) and head.values(name).max())
        roles[watts[0]] = "power_w"
    roles |= _memory(head, sizes, watts[:1] + percents[:1])
    totals = {name for name, role in roles.items() if role == "memory_total_mib"}
    if roles:
        read = [f"{it} as {roles[it].split('_')[0]}" for it in sorted(roles.keys() - totals)]
        sure = by_units and len(sizes) - len(totals) <= 1
        text = f"The file has no header. Wattline read {', '.join(read)}."
        head.info.note("assumed" if sure else "warning", text)
    return roles


def guess_gpu(head: TableHead) -> list[str]:
    """The columns that look like an index, a UUID or a PCI address."""
    found = []
    for name in head.names:
        texts = head.texts(name)
        count = len(set(texts))
        cycles = 1 < count <= 16 and len(texts) >= 2 * count and texts[count:] == texts[:-count]
        is_index = cycles and all(re.fullmatch(r"1?\d", text) for text in texts)
        if is_index or (texts and re.fullmatch(r"GPU-[\w-]+|\w+:\w\w:\w\w\.\d", texts[0])):
            found.append(name)
    return found


def _without_units(head: TableHead, names: list[str]) -> tuple[list[str], list[str]]:
    """Return the columns of power (two decimals) and of memory (large whole numbers)."""
    names = [name for name in names if head.values(name).max() < 1e6]
    watts = [n for n in names if all(re.fullmatch(r"\d+\.\d\d", text) for text in head.texts(n))]
    whole = [n for n in names if all(text.isdigit() for text in head.texts(n))]
    sizes = [name for name in whole if head.values(name).max() > _LARGEST_PERCENT_OR_CELSIUS]
    moving = [name for name in sizes if not _is_steady(head, name)]
    clear = len(moving) <= 1 or (len(moving) == 2 and _add_up(head, *moving))
    if not (watts and clear and len(watts) + len(whole) == len(names) and len(head.names) > 1):
        return [], []
    return watts, sizes


def _memory(head: TableHead, sizes: list[str], activity: list[str]) -> dict[str, str]:
    """Pick total memory (largest and constant) and used memory (it rises with activity)."""
    roles = {}
    if len(sizes) > 1:
        largest = max(sizes, key=lambda name: float(head.values(name).mean()))
        if _is_steady(head, largest):
            roles[largest] = "memory_total_mib"
    rest = [name for name in sizes if name not in roles]
    rest = [name for name in rest if not _is_steady(head, name)] or rest
    if len(rest) > 1 and activity and _add_up(head, *rest[:2]):
        first, busy = (it - np.nanmean(it) for it in map(head.by_row, (rest[0], activity[0])))
        rest = rest[1:] if np.nansum(first * busy) < 0 else rest
    return roles | dict.fromkeys(rest[:1], "memory_mib")


def _is_steady(head: TableHead, name: str) -> bool:
    return len(np.unique(head.values(name))) == 1


def _add_up(head: TableHead, used: str, free: str) -> bool:
    total = head.by_row(used) + head.by_row(free)
    total = total[np.isfinite(total)]
    return bool(len(total) and np.ptp(total) <= 0.01 * total.max())


@dataclass
class PollPattern:
    """Where each poll writes a row for each GPU, deals the rows out in turn: 0, 1, 0, 1."""

    count: int = 1
    pause_s: float = np.inf  # a longer gap is between two polls
    _next: int = 0
    _last_s: float = np.nan
    _last_line: float = np.nan
    _in_doubt: bool = False

    def assign(self, time_s: Floats, lines: Ints) -> Ints:
        """Each row's GPU. After a lost or foreign line, counting starts again at the next poll."""
        rows = np.arange(len(lines))
        if self.count == 1 or not len(rows):
            return np.zeros_like(rows)
        jumps = np.diff(lines, prepend=self._last_line) > 1
        doubts = np.cumsum(jumps) + self._in_doubt
        polls = np.flatnonzero(np.diff(time_s, prepend=self._last_s) > self.pause_s)
        # A poll that follows a jump may have lost its first row, so it settles nothing.
        settled = np.append(0, doubts[polls] - jumps[polls])
        restarts = polls[doubts[polls] > settled[:-1]]
        first_rows = np.full(len(rows), -self._next)
        first_rows[restarts] = restarts
        gpus: Ints = (rows - np.maximum.accumulate(first_rows)) % self.count
        self._in_doubt = bool(doubts[-1] > settled[-1])
        self._next, self._last_s, self._last_line = gpus[-1] + 1, time_s[-1], lines[-1]
        return gpus


def find_poll_pattern(head: TableHead, time_s: Floats | None, readings: list[str]) -> PollPattern:
    """Count the GPUs by the bursts of rows. With coarse stamps, the readings must cycle too."""
    columns = [head.by_row(name) for name in readings]
    if time_s is None:  # a shell loop prints the header before each poll
        bursts = replace(_bursts(np.diff(head.cells.lines) - 1.0), pause_s=np.inf)
    else:
        known = ~np.isnan(time_s)
        time_s, columns = time_s[known], [column[known] for column in columns]
        bursts = _bursts(np.diff(time_s))
    if given := head.choices.gpu_count:
        return bursts if bursts.count == given else PollPattern(given)

    counts = range(2, min(_MOST_GPUS, len(head.cells) // 8) + 1)
    cycle = next((count for count in counts if _relative_change(columns, count) < 0.2), 1)
    if time_s is None and bursts.count == 1:
        bursts = PollPattern(cycle)
    # Bursts may be one GPU's if the stamps are whole seconds, or the rows are slow.
    is_coarse = bursts.count > 1 and time_s is not None and _is_coarse(time_s)
    if bursts.count > 1 and not (is_coarse and _relative_change(columns, bursts.count) > 0.7):
        text = f"No column names the GPU. The rows were read as {bursts.count} GPUs taking turns."
        head.info.note("warning" if time_s is None else "assumed", text)
        return bursts
    if (doubt := max(bursts.count, cycle)) > 1:
        text = f"The rows come in groups of {doubt}, and were read as one GPU's."
        head.info.note("warning", f"{text} If they are {doubt} GPUs, choose the number of GPUs.")
    return PollPattern()


def _is_coarse(time_s: Floats) -> bool:
    return bool(not (time_s % 1).any() or np.quantile(np.diff(time_s), 0.25) > _SLOWEST_GAP_S)


def _bursts(gaps: Floats) -> PollPattern:
    ranked = np.sort(gaps)
    for count in range(2, min(len(gaps), _MOST_GPUS) + 1):
        polls = len(gaps) // count
        within, between = np.median(ranked[:-polls]), np.median(ranked[-polls:])
        if between <= max(within, 0) * (2 if polls > 3 else 10):
            continue
        pause_s = float(within + between) / 2
        sizes = np.diff(np.flatnonzero(gaps > pause_s), prepend=-1)
        if len(sizes) and np.mean(sizes == count) >= 0.75:
            return PollPattern(count, pause_s, max(count - int(sizes[0]), 0))
    return PollPattern()


def _relative_change(columns: list[Floats], count: int) -> float:
    """How far readings move in `count` rows, as a share of how far they move in one."""
    shares = [
        np.nansum(abs(column[count:] - column[:-count])) / adjacent
        for column in columns
        if (adjacent := np.nansum(abs(np.diff(column[count - 1 :]))))
    ]
    return float(np.median(shares)) if shares else 1.0
