"""Finds the columns that hold GPU readings, and their units."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

import numpy as np

from wattline.data_loaders.choices import UNITS
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.columns import RULES, ColumnMatch, match_reading, words
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.unnamed import NO_HEADER, guess_readings

ANY_GPU = ""  # in a long table, where a row's GPU is not given by the column
MOST_WATTS = 5_000  # no GPU draws more; a blank value in DCGM is about 1.4e14
MOST_MIB = 2**21
_MOST_GIB = 500
_CHOICES = {"power_w": "power", "memory_mib": "memory"}
HWINFO, MARKER_CSV = "HWiNFO log", "Marker CSV"
_IN_PLAIN_UNITS = (MARKER_CSV, "nvidia-smi CSV", "amd-smi CSV")  # W and MiB, if they name none
_BY_SIZE = "The column {!r} names no unit. From its size it was read as {}."
_NUMBERED = re.compile(r" \(column \d+\)$")  # a name that an earlier column has too
_BRACKETED = re.compile(r"\([^()]*\)|\[[^][]*\]")
_IN_MIB_OR_WATTS = ("memory.used", "used_vram", "power.draw")


@dataclass(frozen=True)
class ReadingColumn:
    name: str
    scale: float = 1.0  # for cells with no unit of their own
    forced: bool = False  # the user gave the unit
    may_be_bytes: bool = False  # it is memory with no unit, which starts with only zeros

    @property
    def instant(self) -> bool:
        return bool({"instant", "instantaneous"} & set(words(self.name)))


# By GPU and role. Later columns of a role fill the empty cells of the first.
Readings = dict[str, dict[str, list[ReadingColumn]]]


def find_readings(head: TableHead) -> Readings:
    """Find each GPU's reading columns."""
    matches = _tell_gpus_apart(head, _with_choices(head, _matches(head)))
    wide = any(m.gpu is not None and m.role in _CHOICES for m in matches.values())
    candidates: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, match in matches.items():
        if wide == (match.gpu is not None):
            candidates[match.gpu or ANY_GPU, match.role].append(name)
    readings: Readings = {}
    for (gpu, role), names in candidates.items():
        best = _best(head, names, matches)
        if found := [it for name in best if (it := _reading(head, name, matches[name]))]:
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


def _matches(head: TableHead) -> dict[str, ColumnMatch]:
    if head.info.format == NO_HEADER:
        return {name: _as_role(role) for name, role in guess_readings(head).items()}
    matches = {
        name: match
        for name in head.names
        if (match := match_reading(_as_written(head, name)))
        if not _is_decoy(head, name, match) and _cells_fit(head, name, match)
    }
    has_power = any(match.role == "power_w" for match in matches.values())
    is_tools = any(name.lower().startswith(_IN_MIB_OR_WATTS) for name in matches)
    if not (has_power or is_tools) and columns.is_host_table(head.names):
        return {}
    for name in [name for name in matches if _may_be_the_hosts(head, name, matches)]:
        head.info.note("assumed", f"The column {name!r} was taken for the host's memory.")
        del matches[name]
    return matches


def _with_choices(head: TableHead, matches: dict[str, ColumnMatch]) -> dict[str, ColumnMatch]:
    """Put the user's columns of power and memory in the place of the detected ones."""
    for role, choice in _CHOICES.items():
        if (chosen := head.chosen(choice)) is None:
            continue
        matches = {name: match for name, match in matches.items() if match.role != role}
        for name, gpu in _columns_like(head, chosen[0]).items() if chosen else ():
            unit = next((word for word in reversed(words(name)) if word in RULES[role].units), None)
            matches = {n: m for n, m in matches.items() if (m.gpu is None) == (gpu is None)}
            matches[name] = _as_role(role)._replace(unit=unit, gpu=gpu)
    return matches


def _as_written(head: TableHead, name: str) -> str:
    """HWiNFO gives each GPU's columns the same names, which `header_names` has numbered."""
    return _NUMBERED.sub("", name) if head.info.format == HWINFO else name


def _is_decoy(head: TableHead, name: str, match: ColumnMatch) -> bool:
    if name.lower() == "mem":  # beside these, amd-smi means the memory's temperature
        return bool({"edge", "hotspot"} & {other.lower() for other in head.names})
    if match.role not in ("power_w", "energy_counter_j"):
        return False
    zones = [set(head.texts(zone)) for zone in head.labelled("zone")]
    of_host = any(all(columns.names_host_part(it, []) for it in zone) for zone in zones if zone)
    return of_host or columns.names_host_part(name, head.names)


def _tell_gpus_apart(head: TableHead, matches: dict[str, ColumnMatch]) -> dict[str, ColumnMatch]:
    """Give a GPU of its own to each run of a W&B chart, and to each card that HWiNFO lists."""
    runs = {name: name.rpartition(" - system")[0] for name in matches if matches[name].gpu}
    if (count := len(set(runs.values()))) > 1:
        text = f"The chart has {count} runs. Each is drawn as a host, and the figures are for all."
        head.info.note("warning", f"{text} Export one run at a time for figures of its own.")
        return {it: matches[it]._replace(gpu=f"{runs[it]}/{matches[it].gpu}") for it in runs}
    if head.info.format != HWINFO:
        return matches
    cards: list[dict[str, ColumnMatch]] = [{}]  # each has its temperatures and its power first
    first, chosen = {"temperature_c", "power_w"}, (head.choices.power, head.choices.memory)
    for name in (it for it in head.names if it in matches and ("gpu" in words(it) or it in chosen)):
        is_past = not first.issuperset(match.role for match in cards[-1].values())
        cards += [{}] if is_past and matches[name].role in first and matches[name].sure else []
        cards[-1][name] = matches[name]
    numbered = [(str(at), *column) for at, card in enumerate(cards) for column in card.items()]
    return {name: it._replace(gpu=gpu) for gpu, name, it in numbered} if cards[1:] else cards[0]


def _largest(head: TableHead, name: str) -> float:
    """Return a column's largest value, passing over one that is far above all the others."""
    values: list[float] = head.values(name).tolist()
    second, first = sorted([*values, 0.0, 0.0])[-2:]
    return second if first > 50 * second > 0 and len(values) > 3 else first


def _columns_like(head: TableHead, chosen: str) -> dict[str, str | None]:
    """Return the chosen column and, in a wide table, the same column of every other GPU."""
    rest, gpu = columns.without_gpu_number(written := _as_written(head, chosen))
    if gpu is None or head.info.format == NO_HEADER:
        return {name: None for name in head.names if _as_written(head, name) == written}
    parted = {name: columns.without_gpu_number(name) for name in head.names}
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
    if twins and first.role in _CHOICES:
        text = f"Both {names[0]!r} and {twins[0]!r} give {_CHOICES[first.role]}."
        head.info.note("warning", f"{text} The first was read.")
    return [n for n in names if matches[n].family == first.family and n not in twins]


def _reading(head: TableHead, name: str, match: ColumnMatch) -> ReadingColumn | None:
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
            text = f"Memory in {unit.upper()} was read as {unit[0].upper()}iB,"
            head.info.note("assumed", f"{text} as GPU tools mean it.")
        has_one_unit = len({unit for _, unit in head.numbers(name)}) == 1
        if match.role == "power_w" and typical * scale > MOST_WATTS and has_one_unit:
            text = f"The column {name!r} gives {typical * scale:,.0f} W, more than a GPU draws."
            head.refuse(f"{text} Choose the power unit.")
        return ReadingColumn(name, scale)
    plain = head.info.format in _IN_PLAIN_UNITS or name.lower() in _IN_MIB_OR_WATTS
    if match.role in ("power_w", "power_limit_w"):
        return unnamed_power(head, name, quiet=plain or match.role != "power_w")
    if match.role == "memory_mib":
        return _unnamed_memory(head, name, plain)
    if match.role == "memory_total_mib" and typical:
        unit = "B" if typical > MOST_MIB else "GiB" if typical < _MOST_GIB else "MiB"
        return ReadingColumn(name, UNITS["memory_unit"][unit])
    return ReadingColumn(name)


def rises(head: TableHead, name: str) -> bool:
    """Whether a column rises like a counter, also where several GPUs' rows alternate."""
    values = head.values(name)
    lags = range(1, min(len(values), 17))
    return any(np.mean(values[lag:] >= values[:-lag]) >= 0.75 for lag in lags[: len(values) // 2])


def _typical(head: TableHead, name: str) -> float:
    return float(median([value for value, _ in head.numbers(name) if 0 < value < 1e30] or [0.0]))


def unnamed_power(head: TableHead, name: str, quiet: bool) -> ReadingColumn:
    typical = _typical(head, name)
    unit = "uW" if typical > 2e6 else "mW" if typical > 2e3 else "W"
    if not quiet or (unit != "W" and "limit" not in name.lower() and "cap" not in name.lower()):
        head.info.note("assumed" if unit == "W" else "warning", _BY_SIZE.format(name, unit))
    return ReadingColumn(name, UNITS["power_unit"][unit])


def _unnamed_memory(head: TableHead, name: str, plain: bool) -> ReadingColumn | None:
    values = head.values(name)
    largest = _largest(head, name)
    large = np.count_nonzero(values > MOST_MIB)
    in_bytes = 2 * large > np.count_nonzero(values > 0) and (large > 1 or len(values) < 4)
    unit = "B" if in_bytes or head.context.hints.get("memory_in_bytes") else "MiB"
    if name.lower() == "mem" and largest <= 100:
        return None  # amd-smi and dmon: the share of time that memory was busy
    totals = [n for n in head.names if (m := match_reading(n)) and m.role == "memory_total_mib"]
    if totals and 0 < largest <= _largest(head, totals[0]) < _MOST_GIB:
        unit = "GiB"
    small = unit == "MiB" and not plain and 0 < largest <= 200
    if small and (values % 1).any():
        text = f"The column {name!r} may be GiB or a percentage, so it was not read as memory."
        head.info.note("warning", f"{text} Choose the memory unit to read it.")
        return None
    if not plain or unit != "MiB":
        head.info.note("warning" if small else "assumed", _BY_SIZE.format(name, unit))
    may_be_bytes = unit == "MiB" and not largest
    return ReadingColumn(name, UNITS["memory_unit"][unit], may_be_bytes=may_be_bytes)
