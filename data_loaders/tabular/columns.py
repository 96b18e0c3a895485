"""Works out from a column's name what it holds, for tables, records and monitors alike."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from wattline.data_loaders import names
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.names import names_curve as names_curve
from wattline.data_loaders.time_units import time_units_without


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _units(**spellings: float) -> dict[str, float]:
    return {word: scale for words, scale in spellings.items() for word in words.split("_")}


TIME_UNITS = time_units_without("m", "minute", "hour")  # such a column is a part of a date
POWER_UNITS = _units(w_watt_watts=1, mw_milliwatt_milliwatts=1e-3, uw_microwatts=1e-6, kw=1e3)
MEMORY_UNITS = _units(mib_mb=1, gib_gb=1024, kib_kb=2**-10, b_byte_bytes=2**-20)
MEMORY_UNITS |= _units(decimalmb=1e6 / 2**20, decimalgb=1e9 / 2**20)  # only RENAMES gives these
_PERCENT = {"%": 1.0, **_units(pct_percent_percentage_perc=1)}
_ENERGY_UNITS = _units(j_joule_joules=1, mj_millijoules=1e-3, uj_microjoules=1e-6, kj=1e3)
_ENERGY_UNITS |= _units(mwh=3.6, wh=3600, kwh=3.6e6)


@dataclass(frozen=True)
class ColumnRule:
    """A name fits this rule if it has one of `keys`, and its other words are in `extras`.

    `extras` runs from the best sign to the worst: of two columns, the better one is read.
    """

    keys: str
    extras: str = ""
    units: dict[str, float] = field(default_factory=dict)
    needs: str = ""  # one of these words as well


# Words that any reading may carry.
_ANY = _set("gpu gpus nvml nvidia smi dcgm fi dev device cuda in value of stats")
_VARIANTS = _set("current average avg mean instant instantaneous socket")
_MEMORY = "memory mem vram fb gmem framebuffer"

RULES = {
    "power_limit_w": ColumnRule(
        "power pwr",
        "enforced current mgmt management graphics package",
        POWER_UNITS,
        "limit cap max",
    ),
    "power_w": ColumnRule(
        "power pwr watts wattage",
        "board draw usage consumption used reading graphics package current socket average avg"
        " mean instant instantaneous measured total chip asic core",
        POWER_UNITS,
    ),
    "memory_total_mib": ColumnRule(_MEMORY, "", MEMORY_UNITS, "total capacity"),
    "memory_mib": ColumnRule(
        _MEMORY, "used usage use dedicated current total allocated alloc", MEMORY_UNITS
    ),
    "utilization_pct": ColumnRule(
        "utilization utilisation util utils load use usage busy activity gfx",
        "sm core compute rate",
        _PERCENT,
    ),
    "temperature_c": ColumnRule(
        "temperature temp",
        "core sensor edge hotspot hot spot junction deg",
        {"°c": 1.0, **_units(c_celsius_degc=1)},
    ),
    "sm_clock_mhz": ColumnRule(
        "clock clocks clk sclk freq frequency",
        "sm current speed graphics gr gfx core",
        _units(mhz=1, ghz=1e3),
    ),
    "throttle": ColumnRule("throttle reasons", "active current clock clocks event mask"),
    "energy_counter_j": ColumnRule(
        "energy", "counter total cumulative consumption consumed", _ENERGY_UNITS
    ),
}
# Columns of text. Each list runs from the most telling name to the least.
LABELS = {
    "gpu": "gpu_id gpu_index gpu_idx gpu gpu_num gpu_number gpu_no device_id device_index device"
    " card index idx minor_number uuid gpu_uuid pci_bus_id gpu_bus_id bus_id serial"
    " local_rank rank id",
    "tile": "tile_id tile",
    "zone": "zone domain rapl_domain component part device name sensor",  # of the host, by row
    "host": "host hostname host_name node node_name nodename",
    "name": "gpu_name name device_name card_series model_name product_name",
    "uuid": "uuid gpu_uuid",
    "marker": "marker mark event",
    "phase": "record_step phase phase_name stage split mode subset set label state section",
    "after_gap": "after_gap",
    "field": "field field_name metric metric_name key tag variable sensor measurement name",
    "value": "value values metric_value reading val",
}
# NVML's bits, for a query that asks for the reasons one by one.
THROTTLE_BITS = {
    "gpu_idle": 0x1,
    "applications_clocks_setting": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
}
_WANDB_GPU = r"(?:.* - )?system[./]gpu[./](\d+)[./]"  # a chart's export puts the run's name first
# Names that say which host's GPU they are about: by W&B's `x_label`, and by MLflow's node id.
_HOSTED = [
    re.compile(r"(?P<before>.*system[./]gpu[./].*)/l:(?P<host>.+?)(?P<after>__MIN|__MAX|)"),
    re.compile(r"(?P<before>system/)(?P<host>.+)/(?P<after>gpu_\d+_\w+)"),
]
# A tool's own spellings, as the plain names that they stand for.
RENAMES = [
    (re.compile(pattern, re.I), plain)
    for pattern, plain in (
        (rf"{_WANDB_GPU}gpu", r"gpu \1 utilization"),
        (rf"{_WANDB_GPU}memory(?:Allocated)?", r"gpu \1 memory %"),
        (rf"{_WANDB_GPU}(.*)", r"gpu \1 \2"),
        (r"Relative Time \((?:Process|Wall)\)", "relative time s"),
        (r"(edge|hotspot)", r"temperature \1"),
        (r"gfx_0_clk", "gfx clk"),
        (r"(?:system[./])?gpu_(\d+)_memory_usage_(m|g)(?:e|i)gabytes", r"gpu \1 memory decimal\2b"),
        (r".*[a-z]:\d+\)?/.*\)/(?:mean|min|max|last)", "nvitop summary"),  # of all time so far
        (r"system[./]gpu_(\d+)_(.*)", r"gpu \1 \2"),
        (r"dcgm_fi_dev_total_energy_consumption", "energy counter mJ"),
        (r"gpu[ _]?(?:\[%\]|\(%\)|%|pct|percent)", "utilization %"),
        (r"(.*)megabytes", r"\1 MB"),
    )
]

TIME_KEYS = _set("time timestamp stamp ts t date datetime elapsed runtime wall walltime uptime")
_TIME_EXTRAS = _set(
    "relative rel unix utc local iso since start sample monotonic mono clock offset total"
    " current now in from boot query"
)
_NOT_THE_GPU = _set(
    "cpu ram dram system sys host node proc process rss swap disk fan limit cap max min default"
    " tdp state management pin slot pcie module soc voltage free available avail reserved"
    " shared dynamic bar factor inforom violation readings profile smoothing std"
)
_VOCABULARY = _ANY.union(
    TIME_KEYS, TIME_UNITS, _TIME_EXTRAS, _NOT_THE_GPU, ("id", "index", "idx", "uuid", "name"),
    ("samples",),  # a count, which would else be `sample` and the unit `s`
    *(f"{r.keys} {r.extras} {r.needs} {' '.join(r.units)}".split() for r in RULES.values()),
)  # fmt: skip
_HOST_PARTS = _set(
    "cpu package pkg rapl uncore psys pp ia cores processor dram ram system host node platform"
    " cor server machine wall pdu psu ipmi battery"
)
# The words for each part whose energy is read. Cores lie within the package, and psys around it.
_HOST_WORDS = {"ram": _set("ram dram mem memory"), "cpu": _set("cpu package pkg processor socket")}
_HOST_EXTRAS = _VARIANTS | _set(
    "power pwr energy rapl intel amd host system node total draw usage consumption consumed used"
    " counter cumulative in of value"
)
_HOST_SIGNS = _set("cpu ram dram rss vms swap disk buffers")
_POWER_WORDS = _set("power pwr energy").union(POWER_UNITS, _ENERGY_UNITS)
_GPU_OR_CPU_PARTS = _set("socket core chip mem memory")
_ABOUT_GPU = _set("gpu gpus graphics gfx card device cuda nvml dcgm vram")
_COLUMNS_TO_A_SERIES = 4  # others may hold text
_GPU_WORDS = ("gpu", "gpus", "card", "device", "cuda")
_PLAIN_LETTERS = str.maketrans("µμ", "uu", "Â")  # `Â°C` is UTF-8 that was once read as Latin-1
LONGEST_NAME = 200  # formats cut names to this


class ColumnMatch(NamedTuple):
    role: str
    unit: str | None
    gpu: str | None  # in a wide table, the GPU that the name gives: `0`, or `HOST/0`
    rank: int  # lower is better
    family: frozenset[str]  # equal for an instant and an averaged reading of one sensor
    sure: bool


@lru_cache(maxsize=2**14)
def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case. `VramMB`, `vram_mb` and `VRAMMB` all give vram and mb."""
    name = without_host(name)[0]
    for pattern, plain in RENAMES:
        if found := pattern.fullmatch(name):
            name = found.expand(plain)
            break
    result: list[str] = []
    for run in re.findall(r"[^\W\d_]+|\d+|%", name.translate(_PLAIN_LETTERS)):
        humps = re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", run).lower().split()
        result += _segments(run.lower()) or humps
    return tuple(result)


@lru_cache(maxsize=2**14)
def label_rank(name: str, role: str) -> int | None:
    """How well a name fits one of LABELS, from 0; None if it does not."""
    known = LABELS[role].replace("_", "").split()
    joined = re.sub(r"[\W_]", "", name.lower())
    return known.index(joined) if joined in known and "%" not in name else None


@lru_cache(maxsize=2**14)
def match_reading(name: str) -> ColumnMatch | None:
    """The GPU reading that a name stands for."""
    parts, gpu = without_gpu_number(name)
    for role, rule in RULES.items():
        units = [word for word in parts if word in rule.units]
        keys, needs, extras = _set(rule.keys), _set(rule.needs), rule.extras.split()
        rest = set(parts) - keys - needs - _ANY - set(units)
        if keys & set(parts) and (not needs or needs & set(parts)) and rest <= set(extras):
            rank = max(map(extras.index, rest), default=len(extras) // 4) * 2
            family = frozenset(rest - _VARIANTS)
            return ColumnMatch(
                role, units[-1] if units else None, gpu, rank - ("gpu" in parts), family, True
            )
    return _loose_match(parts, gpu)


def header_names(cells: list[str]) -> list[str]:
    """Return a unique name for each cell of a header."""
    cells = [cell.strip()[:LONGEST_NAME] for cell in (cells[0].lstrip("#\ufeff"), *cells[1:])]
    while cells and not cells[-1]:
        cells.pop()
    unique: dict[str, None] = {}
    for at, cell in enumerate(cells, 1):
        unique[f"{cell} (column {at})" if cell in unique else cell or f"column {at}"] = None
    return list(unique)


def check_width(count: int, limits: Limits) -> None:
    """Refuse, before any work on them, far more columns than the limit on series can allow."""
    names.check_series_count(count // _COLUMNS_TO_A_SERIES - 10, limits)


def throttle_bit(name: str) -> int | None:
    found = re.fullmatch(r"clocks_(?:event|throttle)_reasons\.(\w+)", name.lower())
    return THROTTLE_BITS.get(found[1]) if found else None


def names_host_part(name: str, header: list[str]) -> bool:
    """Whether a name such as `package_power_w` is about the CPU or the host, and not a GPU."""
    parts = {*words(name), *names.words(name)}
    if parts & _ABOUT_GPU:
        return False
    if parts & _GPU_OR_CPU_PARTS and not any(_ABOUT_GPU & set(words(it)) for it in header):
        return True
    return bool(parts & _HOST_PARTS)


def match_host(name: str, header: list[str]) -> ColumnMatch | None:
    """The CPU's or RAM's power or energy that a name stands for. Its `gpu` is such as `cpu 1`."""
    parts = words(name)
    part = next((part for part, own in _HOST_WORDS.items() if not own.isdisjoint(parts)), None)
    if not part or not is_host_power(name, header):
        return None
    role = "energy_counter_j" if {"energy", *_ENERGY_UNITS}.intersection(parts) else "power_w"
    units = [word for word in parts if word in RULES[role].units]
    digits = [word for word in parts if word.isdecimal()]
    if set(parts).difference(_HOST_EXTRAS, units, digits, *_HOST_WORDS.values()):
        return None
    unit = units[-1] if units else None
    return ColumnMatch(role, unit, " ".join([part, *digits]), 0, frozenset(parts), True)


def is_host_power(name: str, header: list[str]) -> bool:
    """Whether a column is the power or energy of any part of the host, and so is no metric."""
    if _POWER_WORDS.isdisjoint(words(name)) or names_curve(name):  # as `node_energy_loss` does
        return False
    return names_host_part(name, header)


def is_plain_power(name: str) -> bool:
    match = match_reading(name)
    return match is not None and match.role in ("power_w", "energy_counter_j")


def is_host_table(header: list[str]) -> bool:
    """Whether some columns are about the CPU or the host's memory, and none is about a GPU."""
    parts = {word for name in header for word in words(name)}
    return bool(parts & _HOST_SIGNS) and not parts & _ABOUT_GPU


@lru_cache(maxsize=2**14)
def names_time(name: str) -> bool:
    """Whether a name suits a clock, as `elapsed_s` does and `data_time` does not."""
    parts = set(words(name))
    return bool(parts - _TIME_EXTRAS) and parts <= TIME_KEYS.union(_TIME_EXTRAS, TIME_UNITS)


@lru_cache(maxsize=2**14)
def is_known(name: str) -> bool:
    """Whether a header cell is a name that Wattline knows."""
    labelled = any(label_rank(name, role) is not None for role in LABELS)
    counted = names.role_of(name) in ("step", "epoch", "rank")
    is_reading = match_reading(name) or match_host(name, [])
    return bool(labelled or counted or is_reading or names_time(name) or names_curve(name))


def _loose_match(parts: list[str], gpu: str | None) -> ColumnMatch | None:
    """Match power or memory under a name with unknown words, such as `trainer_gpu_power_w`."""
    present = set(parts)
    if present & _NOT_THE_GPU or present & set(_PERCENT) or "per" in present:
        return None
    on_gpu = gpu is not None or bool(present & {"gpu", "vram"})
    watts = next((word for word in reversed(parts) if word in POWER_UNITS), None)
    size = next((word for word in reversed(parts) if word in MEMORY_UNITS), None)
    if present & _set(_MEMORY):
        if on_gpu and size and not present & {"total", "power", "s"}:
            return ColumnMatch("memory_mib", size, gpu, 100, frozenset(parts), False)
    elif (watts and parts[-1] == watts) or ("power" in present and on_gpu):
        plain = on_gpu and present <= {"gpu", watts}
        return ColumnMatch("power_w", watts, gpu, 100 - on_gpu, frozenset(parts), plain)
    return None


def without_host(name: str) -> tuple[str, str]:
    """Split a name such as `system/node_1/gpu_0_power` into the rest of it and its host, if any."""
    found = next(filter(None, (pattern.fullmatch(name) for pattern in _HOSTED)), None)
    return (found["before"] + found["after"], found["host"]) if found else (name, "")


def without_gpu_number(name: str) -> tuple[list[str], str | None]:
    """Split a name such as `gpu0_power` into its other words and the GPU's number, if any."""
    parts, host = words(name), without_host(name)[1]
    for at, word in enumerate(parts):
        if word.isdecimal() and at and (parts[at - 1] in _GPU_WORDS or len(parts) <= at + 2):
            before = ["gpu" if part == "card" else part for part in parts[:at]]
            return [*before, *parts[at + 1 :]], f"{host}/{int(word)}".removeprefix("/")
    return list(parts), None


@lru_cache(maxsize=2**14)
def _segments(run: str) -> tuple[str, ...]:
    """The known words that a run of letters consists of. Only the last may be one letter."""
    if run in _VOCABULARY:
        return (run,)
    for cut in range(min(len(run) - 1, 14), 2, -1):
        if run[:cut] in _VOCABULARY and (rest := _segments(run[cut:])):
            return (run[:cut], *rest)
    return ()
