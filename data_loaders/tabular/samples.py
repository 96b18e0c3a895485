"""Turns a table's rows into GPU samples."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wattline.columns.arrays import Floats, ForwardFill, Ints, Mask, factorize
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.tables import HOST_PARTS, INSTANT_POWER, READINGS, GpuInfo, table_of
from wattline.data_loaders.tabular.cells import Cells, is_missing, labels, note_lines
from wattline.data_loaders.tabular.checks import ReadingChecks
from wattline.data_loaders.tabular.columns import RULES, without_host
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.layout import MARKER_GPU, TableLayout
from wattline.data_loaders.tabular.readings import ANY_GPU, MOST_MIB, MOST_WATTS, ReadingColumn
from wattline.data_loaders.tabular.unnamed import PollPattern

RECORDING = "Wattline recording"
MARKER_ROW, NO_GPU = -1, -2
_GPU_NUMBER = re.compile(r"(?:gpu|card|cuda|nvidia)?[ :_]?(-?\d{1,9})(?:[.,]0+)?", re.I)
_NO_NUMBER = re.compile(r"nan|inf(?:inity)?|#[A-Z/0]+[!?]", re.I)  # pandas's, or a spreadsheet's
_HOST_PART = re.compile(r"cpu|package|pkg|dram|ram$|(?:intel.)?rapl", re.I)
_MOST = {"power_w": MOST_WATTS, "memory_mib": MOST_MIB, "utilization_pct": 100.5}
# W&B repeats a GPU's readings under this name while the run's own process is using it.
_USED_BY_JOB = re.compile(r"(?:.* - )?system[./]gpu[./]process[./](\d+)[./].*")
_MIG_COLUMN = re.compile(r"mig(?:[._ ]mode)?(?:[._ ]current)?|gpu_i_(?:id|profile)", re.I)
_MIG_OFF = ("disabled", "false")
_FIXED = ("memory_total_mib", "power_limit_w")

# Some readings of each row, by role, and then the rows' `gpu`. A wide table has one for each GPU.
_Part = dict[str, np.ndarray]


def says_who_uses_gpu(column: str) -> bool:
    """Whether a column is evidence of the job's process on a GPU, or of MIG slices."""
    return bool(_USED_BY_JOB.fullmatch(column) or _MIG_COLUMN.fullmatch(column.strip()))


class SampleReader:
    """Works out each row's GPU, and converts its readings to W, MiB and the other fixed units."""

    def __init__(self, head: TableHead, layout: TableLayout, polls: PollPattern) -> None:
        self._layout, self._polls = layout, polls
        self._info, self._limits = head.info, head.context.limits
        self.checks = ReadingChecks(head.info, head.context)
        self._gpus: dict[tuple[str, str], int] = {}  # by (host, gpu)
        self._carry = ForwardFill()  # each GPU's count of rows, and its last energy and time

    def identify(self, cells: Cells, time_s: Floats, timed: Mask) -> Ints:
        """Number each row's GPU in the order first seen. Other rows get MARKER_ROW or NO_GPU."""
        if not self._layout.readings:
            return np.where(timed, 0, NO_GPU)
        if "gpu" in self._layout.roles:
            column = cells.dense(self._layout.roles["gpu"])
            if tile := self._layout.roles.get("tile"):  # each has its own power and memory
                parts = (it.cast(pa.string()) for it in (column, cells.dense(tile)))
                column = pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, parts), " tile ")
            return self._numbered(cells, *labels(column), timed, not column.null_count)
        places = np.zeros(len(cells), np.int64)
        places[timed] = self._polls.assign(time_s[timed], cells.lines[timed])
        first = next(iter(self._layout.readings))
        texts = [first] if first != ANY_GPU else list(map(str, range(places.max() + 1)))
        return self._numbered(cells, places, texts, timed)

    def count(self, gpus: Ints) -> Floats:
        """Number each GPU's rows from 0. A marker gets the number of the next sample."""
        places = np.zeros(len(gpus))
        for gpu in {0, *np.unique(gpus[gpus >= 0]).tolist()}:
            of_gpu = gpus == gpu
            rows = of_gpu | (gpus == MARKER_ROW) if gpu == 0 else of_gpu
            places[rows] = (self._carry.total(f"rows {gpu}", of_gpu) - of_gpu)[rows]
        return places

    def rank_of(self, gpus: Ints) -> Ints:
        """Each row's GPU as a rank, for the metrics that stand beside its readings."""
        ranks = [int(gpu) if gpu.isdecimal() else at for at, (_, gpu) in enumerate(self._gpus)]
        return np.array([*ranks, -1, -1])[gpus]

    def readings(self, cells: Cells, gpus: Ints) -> list[_Part]:
        """Convert the rows' readings, leaving out those that cannot be true."""
        parts, of_gpu = [], gpus >= 0
        for label, roles in self._layout.readings.items():
            if label != ANY_GPU:
                gpus = self._numbered(cells, np.zeros_like(gpus), [label], of_gpu)
                of_gpu = gpus >= 0
            part = {role: self._values(cells, role, rs, of_gpu) for role, rs in roles.items()}
            self.checks.blank_impossible(part, gpus, cells.lines)
            powers = roles.get("power_w", [])
            if (instant := next((c for c in powers if c.instant), None)) and not powers[0].instant:
                part[INSTANT_POWER] = self._column(cells, "power_w", instant, of_gpu)
            self._update_gpu_info(cells, gpus, part)
            parts.append(part | {"gpu": gpus})
        self._note_use(cells, gpus)
        return parts

    def table(self, cells: Cells, time_s: Floats, parts: list[_Part]) -> pd.DataFrame | None:
        """Return the samples: those rows of the parts that have a GPU and some reading."""
        parts = [self._rows(cells, time_s, part.pop("gpu"), part) for part in parts]
        if not any(len(part["row"]) for part in parts):
            return None
        found = _in_file_order(parts) if parts[1:] else parts[0]
        hosts, gpus = zip(*self._gpus, strict=True)
        table, texts = {"time_s": found["time_s"], "gpu": found["gpu"]}, {"gpu": gpus}
        if "host" in self._layout.roles or any("/" in gpu for gpu in self._layout.readings):
            table["host"], texts["host"] = found["gpu"], hosts
        table |= {it: found[it] for it in (*READINGS, INSTANT_POWER, "after_gap") if it in found}
        return table_of(table, **texts)

    def _numbered(
        self, cells: Cells, codes: np.ndarray, texts: list[str], usable: Mask, in_order: bool = True
    ) -> Ints:
        """Map codes to GPU numbers. `in_order` says that codes first occur as 0, 1, 2 and so on."""
        hosts = [""]
        if "host" in self._layout.roles:
            host_codes, hosts = cells.labels(self._layout.roles["host"])
            codes = codes + host_codes.astype(np.int64) * len(texts)
        if in_order and "host" not in self._layout.roles and usable.all():
            distinct = list(range(codes.max() + 1))
        else:
            codes, distinct = factorize(np.where(usable, codes, -1))
        pairs = (divmod(code, len(texts)) for code in distinct)
        numbers = [self._number(hosts[on], texts[at]) if on >= 0 else NO_GPU for on, at in pairs]
        return np.array(numbers).take(codes)

    def _number(self, host: str, text: str) -> int:
        if ANY_GPU not in self._layout.readings and "/" in text:  # the column's name gives the host
            host, _, text = text.rpartition("/")
        gpu = str(int(found[1])) if (found := _GPU_NUMBER.fullmatch(text)) else text
        if gpu == MARKER_GPU:
            return MARKER_ROW
        # A recording has the CPU and the RAM in its `gpu` column. `read_host` reads other tables'.
        gpu = gpu.lower() if gpu.lower() in HOST_PARTS else gpu
        is_part = gpu in HOST_PARTS and self._layout.roles.get("gpu", "").lower() == "gpu"
        unread = _HOST_PART.match(gpu) and not is_part
        if is_missing(gpu) or _NO_NUMBER.fullmatch(gpu) or unread:
            return NO_GPU
        if (host, gpu) not in self._gpus:
            if len(self._gpus) >= (most := self._limits.series):
                message = f"The file has more than the limit of {most:,} GPUs."
                raise LoadError(message, self._info.preview)
            self._gpus[host, gpu] = len(self._gpus)
            self._info.gpus.setdefault((host, gpu), GpuInfo())
        return self._gpus[host, gpu]

    def _values(self, cells: Cells, role: str, found: list[ReadingColumn], wanted: Mask) -> Floats:
        values = self._column(cells, role, found[0], wanted)
        for spare in found[1:]:
            if (empty := np.isnan(values) & wanted).any():
                values = np.where(empty, self._column(cells, role, spare, empty), values)
        return values

    def _column(self, cells: Cells, role: str, reading: ReadingColumn, wanted: Mask) -> Floats:
        units = RULES[role].units
        units = dict.fromkeys(units, reading.scale) if reading.forced else units
        values, _, damaged = cells.numbers(reading.name, units, reading.scale)
        too_large = values > (1e30 if reading.forced else _MOST.get(role, 1e30))
        if reading.may_be_bytes and too_large.any():
            raise Reread(memory_in_bytes=True)
        text = f"Cells of {reading.name!r} that hold no possible reading were left empty."
        lines = cells.lines[(damaged | too_large) & wanted]
        note_lines(self._info, "warning" if role == "power_w" else "assumed", text, lines)
        impossible = (too_large | (values < 0)) & wanted
        return np.where(impossible, np.nan, values) if impossible.any() else values

    def _update_gpu_info(self, cells: Cells, gpus: Ints, part: dict[str, Floats]) -> None:
        """Keep each GPU's latest name, UUID, memory total and power limit."""
        for role in _FIXED:
            if (values := part.pop(role, None)) is not None:
                for gpu_info, row in self._last_rows(gpus, values > 0):
                    setattr(gpu_info, role, float(values[row]))
        for role in ("name", "uuid"):
            if role in self._layout.roles:
                codes, texts = cells.labels(self._layout.roles[role])
                filled = np.array([not is_missing(text) for text in texts])[codes]
                for gpu_info, row in self._last_rows(gpus, filled):
                    setattr(gpu_info, role, texts[codes[row]])
                    self._info.simulated |= texts[codes[row]].startswith("Simulated")

    def _note_use(self, cells: Cells, gpus: Ints) -> None:
        """Keep what the columns say of who uses each GPU: the job's process, or MIG slices."""
        for name in cells.columns:
            if used := _USED_BY_JOB.fullmatch(name):
                host = without_host(name)[1]
                for key in self._gpus:
                    if key == (host or key[0], used[1]) and not self._info.gpus[key].used_by_job:
                        self._info.gpus[key].used_by_job = bool(cells.texts(name))
            elif _MIG_COLUMN.fullmatch(name.strip()):
                is_off = cells.where(name, lambda it: is_missing(it) or it.lower() in _MIG_OFF)
                for gpu_info, _ in self._last_rows(gpus, ~is_off):
                    gpu_info.mig = True

    def _last_rows(self, gpus: Ints, filled: Mask) -> list[tuple[GpuInfo, int]]:
        rows = np.flatnonzero(filled & (gpus >= 0))
        last = np.full(len(self._gpus), -1)
        last[gpus[rows]] = rows
        found = zip((self._info.gpus[key] for key in self._gpus), last.tolist(), strict=True)
        return [(gpu_info, row) for gpu_info, row in found if row >= 0]

    def _rows(self, cells: Cells, time_s: Floats, gpus: Ints, part: _Part) -> _Part:
        if self._layout.throttle_bits:
            part["throttle"] = self._throttle(cells)
        if "energy_counter_j" in part and "power_w" not in part and self._info.clock != "none":
            part["power_w"] = self._power_from(part["energy_counter_j"], time_s, gpus)
        kept = np.zeros(len(cells), bool)
        for values in part.values():
            kept |= ~np.isnan(values)
        columns: _Part = {"time_s": time_s, "gpu": gpus, **part}
        if name := self._layout.roles.get("after_gap"):
            columns["after_gap"] = cells.where(name, lambda it: it.lower() in ("1", "1.0", "true"))
            kept |= columns["after_gap"]
        rows = np.flatnonzero(kept & (gpus >= 0))
        if len(rows) < len(cells):
            columns = {key: values.take(rows) for key, values in columns.items()}
        return {"row": rows, **columns}

    def _throttle(self, cells: Cells) -> Floats:
        mask, known = np.zeros(len(cells)), np.zeros(len(cells), bool)
        for name, bit in self._layout.throttle_bits.items():
            mask += bit * cells.where(name, lambda text: text.lower() == "active")
            known |= cells.where(name, lambda text: text.lower().endswith("active"))
        return np.where(known, mask, np.nan)

    def _power_from(self, energy_j: Floats, time_s: Floats, gpus: Ints) -> Floats:
        """The mean power since each GPU's previous row; missing where the counter was reset."""
        self._info.note("assumed", "Power was worked out from the energy counter.")
        power_w = np.full(len(gpus), np.nan)
        counted = ~np.isnan(energy_j) & (gpus >= 0)
        for gpu in np.unique(gpus[counted]).tolist():
            rows = np.flatnonzero(counted & (gpus == gpu))
            joules = self._carry.change(f"joules {gpu}", energy_j[rows])
            seconds = self._carry.change(f"seconds {gpu}", time_s[rows])
            rose = (joules >= 0) & (seconds > 0)
            power_w[rows[rose]] = joules[rose] / seconds[rose]
        return power_w


def _in_file_order(parts: list[_Part]) -> _Part:
    order = np.argsort(np.concatenate([part["row"] for part in parts]), kind="stable")
    return {
        key: np.concatenate([p.get(key, np.full(len(p["row"]), np.nan)) for p in parts])[order]
        for key in {key for part in parts for key in part}
    }
