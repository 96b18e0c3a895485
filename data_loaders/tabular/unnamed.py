"""Tells the columns of nvidia-smi's CSV apart when it was written with no header."""

import re

import numpy as np

from wattline.columns.column import Floats
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, POWER_UNITS
from wattline.data_loaders.tabular.head import TableHead

_LARGEST_PERCENT_OR_CELSIUS = 110


def guess_readings(head: TableHead) -> dict[str, str]:
    """Return the role of each column that can be recognised by its cells."""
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
    if roles:
        summary = ", ".join(
            f"{name} as {role.split('_')[0]}"
            for name, role in sorted(roles.items())
            if "total" not in role
        )
        sure = by_units and len(sizes) - ("memory_total_mib" in roles.values()) <= 1
        head.info.note(
            "assumed" if sure else "warning", f"The file has no header. Wattline read {summary}."
        )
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
        falls = _covariance(head.by_row(rest[0]), head.by_row(activity[0])) < 0
        rest = rest[1:] if falls else rest
    return roles | dict.fromkeys(rest[:1], "memory_mib")


def _is_steady(head: TableHead, name: str) -> bool:
    return len(np.unique(head.values(name))) == 1


def _add_up(head: TableHead, used: str, free: str) -> bool:
    total = head.by_row(used) + head.by_row(free)
    total = total[np.isfinite(total)]
    return bool(len(total) and np.ptp(total) <= 0.01 * total.max())


def _covariance(first: Floats, second: Floats) -> float:
    return float(np.nansum((first - np.nanmean(first)) * (second - np.nanmean(second))))
