"""Finds the columns that hold GPU readings, and their units."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

import numpy as np

from wattline.data_loaders.choices import UNITS
from wattline.data_loaders.tabular.cells import quantity
from wattline.data_loaders.tabular.columns import (
    RULES,
    ColumnMatch,
    is_host_table,
    match_reading,
    names_host_part,
    without_gpu_number,
    words,
)
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.unnamed import guess_readings

ANY_GPU = ""  # in a long table, where a row's GPU is not given by the column
MOST_WATTS = 5_000  # no GPU draws more; a blank value in DCGM is about 1.4e14
MOST_MIB = 2**21
_MOST_GIB = 500
_CHOICES = {"power_w": "power", "memory_mib": "memory"}
HWINFO = "HWiNFO log"
_NUMBERED = re.compile(r" \(column \d+\)$")  # a name that an earlier column has too
_BRACKETED = re.compile(r"\([^()]*\)|\[[^][]*\]")
_IN_MIB_OR_WATTS = ("memory.used", "used_vram", "power.draw")


@dataclass(frozen=True)
class ReadingColumn:
    name: str
    scale: float = 1.0  # for cells with no unit of their own
    forced: bool = False  # the user gave the unit
    guessed: bool = False  # nothing gives the unit

    @property
    def instant(self) -> bool:
        return bool({"instant", "instantaneous"} & set(words(self.name)))


# By GPU and role. Later columns of a role fill the empty cells of the first.
Readings = dict[str, dict[str, list[ReadingColumn]]]


def find_readings(head: TableHead, has_header: bool, plain_units: bool) -> Readings:
    """Find each GPU's reading columns. With `plain_units`, unnamed units are W and MiB."""
    matches = _matches(head, has_header)
    wide = any(m.gpu is not None and m.role in _CHOICES for m in matches.values())
    candidates: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, match in matches.items():
        if wide == (match.gpu is not None):
            candidates[match.gpu or ANY_GPU, match.role].append(name)
    readings: Readings = {}
    for (gpu, role), names in candidates.items():
        best = _best(head, names, matches)
        found = [r for name in best if (r := _reading(head, name, matches[name], plain_units))]
        if found:
            readings.setdefault(gpu, {})[role] = found
    _note_unread(head, {role for roles in readings.values() for role in roles}, matches)
    return readings


def describe(head: TableHead, readings: Readings) -> None:
    """Show the user which columns and units were taken."""
    for role, choice in _CHOICES.items():
        for first in [roles[role][0] for roles in readings.values() if role in roles][:1]:
            head.info.preview.detected[choice] = first.name
            head.show_unit(f"{choice}_unit", first.scale)


def _note_unread(head: TableHead, roles: set[str], matches: dict[str, ColumnMatch]) -> None:
    """Say where a reading is missing only because its column's unit makes no sense for it."""
    for name in head.names:
        match = match_reading(_BRACKETED.sub("", name))
        if not match or match.role in roles or name in matches or not len(head.values(name)):
            continue
        choice, unit = _CHOICES.get(match.role), head.unit(name)
        odd = not match_reading(name) or (unit and unit not in RULES[match.role].units)
        if odd and not (choice and getattr(head.choices, choice)):
            what = choice or match.role.rpartition("_")[0].replace("_", " ") or match.role
            text = f"The column {name!r} was not read: its unit is not one of {what}."
            text += f" If it is the GPU's {what}, choose it and its unit." if choice else ""
            head.info.note("warning" if choice == "power" else "assumed", text)


def _match(head: TableHead, name: str) -> ColumnMatch | None:
    """Match a column's name, ignoring a garbled unit in it if the cells carry their own."""
    match = match_reading(_NUMBERED.sub("", name) if head.info.format == HWINFO else name)
    if not match and (bare := match_reading(_BRACKETED.sub("", name))) and head.unit(name):
        mangled = not all(part.isascii() for part in _BRACKETED.findall(name)) or "?" in name
        return bare if mangled else None
    return match


def _matches(head: TableHead, has_header: bool) -> dict[str, ColumnMatch]:
    if has_header:
        matches = {
            name: match
            for name in head.names
            if (match := _match(head, name))
            and not _is_decoy(head, name, match)
            and _cells_fit(head, name, match)
        }
        if head.info.format == HWINFO:
            matches = _of_main_gpu(head, matches)
        if is_host_table(head.names) and not any(
            match.role == "power_w" or name.lower().startswith(_IN_MIB_OR_WATTS)
            for name, match in matches.items()
        ):
            matches = {}
        for name in [name for name in matches if _may_be_the_hosts(head, name, matches)]:
            head.info.note("assumed", f"The column {name!r} was taken for the host's memory.")
            del matches[name]
    else:
        matches = {name: _as_role(role) for name, role in guess_readings(head).items()}
    for role, choice in _CHOICES.items():
        chosen = head.chosen(choice)
        if chosen is None:
            continue
        matches = {name: match for name, match in matches.items() if match.role != role}
        for name, gpu in _columns_like(head, chosen[0], has_header).items() if chosen else ():
            unit = next((word for word in reversed(words(name)) if word in RULES[role].units), None)
            matches = {n: m for n, m in matches.items() if (m.gpu is None) == (gpu is None)}
            matches[name] = _as_role(role)._replace(unit=unit, gpu=gpu)
    return matches


def _is_decoy(head: TableHead, name: str, match: ColumnMatch) -> bool:
    if name.lower() == "mem":  # beside these, amd-smi means the memory's temperature
        return bool({"edge", "hotspot"} & {other.lower() for other in head.names})
    if match.role not in ("power_w", "energy_counter_j"):
        return False
    zones = [set(head.texts(zone)) for zone in head.labelled("zone")]
    of_host = any(zone and all(names_host_part(text, []) for text in zone) for zone in zones)
    return of_host or names_host_part(name, head.names)


def _of_main_gpu(head: TableHead, matches: dict[str, ColumnMatch]) -> dict[str, ColumnMatch]:
    """Keep one GPU's columns. HWiNFO lists each GPU's in turn, temperatures and power first."""
    gpus: list[dict[str, ColumnMatch]] = [{}]
    for name, match in matches.items():
        past_power = {it.role for it in gpus[-1].values()} - {"temperature_c", "power_w"}
        if "gpu" in words(name) or name == head.choices.power:
            gpus += [{}] if past_power and match.role in ("temperature_c", "power_w") else []
            gpus[-1][name] = match

    def activity(gpu: dict[str, ColumnMatch]) -> tuple[bool, float]:
        powers = [name for name, match in gpu.items() if match.role == "power_w" and match.sure]
        return head.choices.power in gpu, max((_largest(head, it) for it in powers), default=0)

    if len(gpus) > 1:
        head.info.note("assumed", "Of several GPUs, the one that draws most at first was read.")
    return max(gpus, key=activity)


def _largest(head: TableHead, name: str) -> float:
    """Return a column's largest value, passing over one that is far above all the others."""
    values: list[float] = head.values(name).tolist()
    second, first = sorted([*values, 0.0, 0.0])[-2:]
    return second if first > 50 * second > 0 and len(values) > 3 else first


def _columns_like(head: TableHead, chosen: str, has_header: bool) -> dict[str, str | None]:
    """Return the chosen column and, in a wide table, the same column of every other GPU."""
    rest, gpu = without_gpu_number(chosen)
    if gpu is None or not has_header:
        return {chosen: None}
    parted = {name: without_gpu_number(name) for name in head.names}
    return {name: gpu for name, (other, gpu) in parted.items() if gpu and other == rest}


def _may_be_the_hosts(head: TableHead, name: str, matches: dict[str, ColumnMatch]) -> bool:
    """Whether a plain `memory` column is the host's RAM.

    It is if the table has CPU columns, and every other GPU reading has `gpu` in its name.
    """
    own = {"gpu", "vram", "fb", "dedicated"}
    if matches[name].role != "memory_mib" or own & set(words(name)):
        return False
    others = [other for other, match in matches.items() if not match.role.startswith("memory")]
    has_cpu = any("cpu" in words(other) for other in head.names)
    return has_cpu and all("gpu" in words(other) for other in others)


def _as_role(role: str) -> ColumnMatch:
    return ColumnMatch(role, None, None, 0, frozenset(), True)


def _cells_fit(head: TableHead, name: str, match: ColumnMatch) -> bool:
    unit = head.unit(name)
    if match.role == "power_w" and match.sure and not head.is_numeric(name):
        head.refuse(f"The column {name!r} has {head.texts(name)[0][:40]!r}, which is no number.")
    return head.is_numeric(name) and (not unit or unit in RULES[match.role].units)


def _best(head: TableHead, names: list[str], matches: dict[str, ColumnMatch]) -> list[str]:
    """The best column that has values, then any others from the same sensor."""
    names = sorted(names, key=lambda name: (not head.texts(name), matches[name].rank))
    first = matches[names[0]]
    about = {word for name in head.names for word in words(name)}
    only_cpu = "cpu" in about and not about & {"gpu", "vram", "draw", "device", "card"}
    if not first.sure or (only_cpu and first.role == "power_w"):
        rivals = [name for name in names if matches[name].rank == first.rank]
        if len(rivals) > 1 and first.role == "power_w":
            head.refuse(f"Both {rivals[0]!r} and {rivals[1]!r} may be GPU power. Choose one.")
        what = _CHOICES[first.role]
        head.info.note("warning", f"The column {names[0]!r} was taken for the GPU's {what}.")
    twins = [n for n in names[1:] if words(n) == words(names[0]) and head.texts(n)]
    if twins and first.role in _CHOICES:  # as where one export has several runs
        text = f"Both {names[0]!r} and {twins[0]!r} give {_CHOICES[first.role]}."
        head.info.note("warning", f"{text} The first was read.")
    return [n for n in names if matches[n].family == first.family and n not in twins]


def _reading(
    head: TableHead, name: str, match: ColumnMatch, plain_units: bool
) -> ReadingColumn | None:
    choice = f"{_CHOICES.get(match.role)}_unit"
    if forced := getattr(head.choices, choice, None):
        return ReadingColumn(name, UNITS[choice][forced], forced=True)
    named = {RULES[match.role].units.get(word) for word in words(name)} - {None}
    if len(named) > 1 and name.endswith("]") and match.role in _CHOICES and not head.unit(name):
        head.refuse(f"The column {name!r} names two units. Choose the {_CHOICES[match.role]} unit.")
    unit = head.unit(name) or match.unit or ""
    scale = RULES[match.role].units.get(unit)
    typical = _typical(head, name)
    if match.role == "energy_counter_j":
        counts = "counter" in match.family or "total" in match.family or rises(head, name)
        return ReadingColumn(name, scale) if scale and counts else None
    if scale is not None:
        if match.role == "memory_mib" and unit in ("kb", "mb", "gb"):
            text = (
                f"Memory in {unit.upper()} was read as {unit[0].upper()}iB, as GPU tools mean it."
            )
            head.info.note("assumed", text)
        if match.role == "power_w" and typical * scale > MOST_WATTS and _has_one_unit(head, name):
            head.refuse(
                f"The column {name!r} gives {typical * scale:,.0f} W, more than a GPU draws."
                " Choose the power unit."
            )
        return ReadingColumn(name, scale)
    plain = plain_units or name.lower() in _IN_MIB_OR_WATTS
    if match.role in ("power_w", "power_limit_w"):
        return unnamed_power(head, name, quiet=plain or match.role != "power_w")
    if match.role == "memory_mib":
        return _unnamed_memory(head, name, plain)
    if match.role == "memory_total_mib" and typical:
        unit = "B" if typical > MOST_MIB else "GiB" if typical < _MOST_GIB else "MiB"
        return ReadingColumn(name, UNITS["memory_unit"][unit])
    return ReadingColumn(name)


def _has_one_unit(head: TableHead, name: str) -> bool:
    return len({found[1] for text in head.texts(name) if (found := quantity(text))}) == 1


def rises(head: TableHead, name: str) -> bool:
    """Whether a column rises like a counter, also where several GPUs' rows alternate."""
    values = head.values(name)
    lags = range(1, min(len(values), 17))
    return any(np.mean(values[lag:] >= values[:-lag]) >= 0.75 for lag in lags[: len(values) // 2])


def _typical(head: TableHead, name: str) -> float:
    return float(median([value for value in head.values(name).tolist() if value > 0] or [0.0]))


def unnamed_power(head: TableHead, name: str, quiet: bool) -> ReadingColumn:
    typical = _typical(head, name)
    unit = "uW" if typical > 2e6 else "mW" if typical > 2e3 else "W"
    if not quiet or (unit != "W" and "limit" not in name.lower() and "cap" not in name.lower()):
        head.info.note(
            "assumed" if unit == "W" else "warning",
            f"The column {name!r} names no unit. From its size it was read as {unit}.",
        )
    return ReadingColumn(name, UNITS["power_unit"][unit], guessed=True)


def _total_gib(head: TableHead) -> float:
    """The GPU's total memory, if a column gives it and is too small to be anything but GiB."""
    totals = [n for n in head.names if (m := match_reading(n)) and m.role == "memory_total_mib"]
    total = _largest(head, totals[0]) if totals else 0.0
    return total if total < _MOST_GIB else 0.0


def _unnamed_memory(head: TableHead, name: str, plain: bool) -> ReadingColumn | None:
    values = head.values(name)
    largest = _largest(head, name)
    large = np.count_nonzero(values > MOST_MIB)
    in_bytes = 2 * large > np.count_nonzero(values > 0) and (large > 1 or len(values) < 4)
    unit = "B" if in_bytes or head.hints.get("memory_in_bytes") else "MiB"
    if name.lower() == "mem" and largest <= 100:
        return None  # amd-smi and dmon: the share of time that memory was busy
    if 0 < largest <= _total_gib(head):
        unit = "GiB"
    small = unit == "MiB" and not plain and 0 < largest <= 200
    if small and (values % 1).any():
        head.info.note(
            "warning",
            f"The column {name!r} may be GiB or a percentage, so it was not read as memory."
            " Choose the memory unit to read it.",
        )
        return None
    if not plain or unit != "MiB":
        text = f"The column {name!r} names no unit. From its size it was read as {unit}."
        head.info.note("warning" if small else "assumed", text)
    return ReadingColumn(name, UNITS["memory_unit"][unit], guessed=True)
