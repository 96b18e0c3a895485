"""Decides, from a table's names and first rows, what each of its columns is."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from wattline.data_loaders import names
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import Cells, quantity
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.host_power import HostColumn, find_host_columns
from wattline.data_loaders.tabular.readings import ANY_GPU, Readings, describe, find_readings
from wattline.data_loaders.tabular.time_column import ClockReader, find_time
from wattline.data_loaders.tabular.unnamed import NO_HEADER, guess_gpu

MARKER_GPU = "-1"
_POSITIONS = {"step": names.STEP_KEYS, "epoch": names.EPOCH_KEYS, "rank": names.RANK_KEYS}
_NO_CURVE = re.compile(
    r"^(?:_|system[./]|column \d+$)|__(?:min|max)$|(?:^|[ _./])(?:id|batch[ _]?size|num_workers"
    r"|world_size|n_parameters|num_params|port|version|lineno|levelno|process|thread)$",
    re.I,
)
_ABOUT_HARDWARE = re.compile(r"gpu|cpu|mem|(?<![a-z])ram|fan|clock|temp|power|energy|disk", re.I)


@dataclass
class TableLayout:
    """What each column of a table is: a GPU reading, the time, a label, a position or a metric."""

    readings: Readings = field(default_factory=dict)
    host_parts: dict[str, HostColumn] = field(default_factory=dict)
    throttle_bits: dict[str, int] = field(default_factory=dict)
    time: ClockReader | None = None
    # By role: gpu, tile, host, name, uuid, after_gap, marker, phase, split, step, epoch and rank.
    roles: dict[str, str] = field(default_factory=dict)
    has_marker_rows: bool = False
    metrics: tuple[str, ...] | None = None  # None: any column that `is_metric` allows
    not_metrics: frozenset[str] = frozenset()

    def reading_names(self) -> list[str]:
        own = [r.name for roles in self.readings.values() for rs in roles.values() for r in rs]
        return own + [column.name for column in self.host_parts.values()]

    def is_metric(self, name: str) -> bool:
        if self.metrics is not None:
            return name in self.metrics
        is_polled = self.readings or (self.host_parts and self.roles.keys().isdisjoint(_POSITIONS))
        return (not is_polled or columns.names_curve(name)) and self.may_be_metric(name)

    def may_be_metric(self, name: str) -> bool:
        is_taken = name in self.not_metrics or names.role_of(name)
        return not (is_taken or _NO_CURVE.search(name) or columns.is_host_power(name, []))

    def lacks(self, name: str, cells: Cells) -> bool:
        """Whether a column that first appears late in the file would have changed the layout."""
        if (role := names.role_of(name)) in _POSITIONS:
            return role not in self.roles
        if ANY_GPU in self.readings and columns.label_rank(name, "gpu") is not None:
            return "gpu" not in self.roles and len(set(cells.texts(name))) > 1
        if host := columns.match_host(name, []):
            return host.gpu not in self.host_parts
        match = columns.match_reading(name)
        if not match or not match.sure or match.role in self.readings.get(match.gpu or ANY_GPU, ()):
            return False
        return bool(self.readings) or match.role == "power_w"


def find_layout(head: TableHead) -> TableLayout:
    """Decide each column's use."""
    layout = TableLayout(roles=_positions(head))
    notes = dict(head.info.notes)
    readings = find_readings(head)
    if _is_telemetry(head, layout, readings):
        layout.readings = readings
        describe(head, readings)
        _find_gpu_labels(head, layout)
    else:
        head.info.notes = notes
    layout.host_parts = find_host_columns(head)
    has_marks = len(head.names) <= 3 and (head.labelled("marker") or head.labelled("phase"))
    is_polled = not layout.roles and bool(layout.host_parts or has_marks)
    layout.time = find_time(head, bool(layout.readings) or is_polled)
    if (layout.readings or layout.host_parts) and (hosts := head.labelled("host")):
        layout.roles["host"] = hosts[0]
    times = layout.time.names if layout.time else ()
    layout.roles = {role: name for role, name in layout.roles.items() if name not in times}
    _find_phases(head, layout)
    _find_metrics(head, layout, times)
    for role in ("gpu", "phase", "step", "epoch"):
        if name := layout.roles.get(role) or (role == "phase" and layout.roles.get("marker")):
            head.info.preview.detected[role] = name
    return layout


def _positions(head: TableHead) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role, keys in _POSITIONS.items():
        found = head.chosen(role)
        if found and head.choices.metrics == tuple(found):
            head.refuse(f"The column {found[0]!r} cannot be both the {role} and the only metric.")
        if found is None:
            found = [n for n in head.names if names.role_of(n) == role and head.is_numeric(n)]
            found.sort(key=lambda name: _position_rank(head, name, keys))
        if found:
            roles[role] = found[0]
    return roles


def _position_rank(head: TableHead, name: str, keys: tuple[str, ...]) -> tuple[int, ...]:
    bare = "_".join(word for word in names.words(name) if word not in names.SPLIT_WORDS)
    rank = keys.index(bare) if bare in keys else len(keys)
    # `Steps` beside `Episode` may be each episode's length, which a counter's values show.
    changes = np.diff(head.values(name))
    wanders = bool(4 * np.count_nonzero(changes <= 0) > len(changes) and (changes < 0).any())
    return not head.texts(name), names.split_of(name) == "eval", wanders, rank, name.startswith("_")


def is_logged_by_job(head: TableHead) -> bool:
    """Whether the table is what a job gave to `wattline.log`."""
    return head.names[:1] == ["time"] and "rank" in head.names[:3] and "JSON" in head.info.format


def _is_telemetry(head: TableHead, layout: TableLayout, readings: Readings) -> bool:
    """Whether the table is a GPU log. In a training log, `memory` is just another metric."""
    found = {role: rs[0] for roles in readings.values() for role, rs in roles.items()}
    if head.choices.power not in (None, "none") or head.choices.memory not in (None, "none"):
        return True
    if is_logged_by_job(head):
        return False  # the recorder has samples of its own
    about_gpu = any({"gpu", "vram"} & set(columns.words(it.name)) for it in found.values())
    if not layout.roles and not any(map(columns.names_curve, head.names)):
        common = {"power_w", "memory_mib", "utilization_pct", "energy_counter_j"}
        return about_gpu or bool(common & set(found))
    if "power_w" in found:
        match = columns.match_reading(found["power_w"].name)
        return about_gpu or match is None or match.sure
    timed = any(map(columns.names_time, head.names))
    return about_gpu and timed and "memory_mib" in found


def _find_gpu_labels(head: TableHead, layout: TableLayout) -> None:
    for role in ("name", "uuid", "tile", "after_gap"):
        if named := head.labelled(role):
            layout.roles[role] = named[0]
    if ANY_GPU not in layout.readings:
        return
    pids = {text for name in head.names if name.lower() == "pid" for text in head.texts(name)}
    if len(pids) > 1 and "power_w" not in layout.readings[ANY_GPU] and not head.choices.gpu:
        head.refuse("The rows are processes, not GPUs. Choose `pid` as the GPU to draw each one.")
    found = head.chosen("gpu")
    if found is None:
        found = guess_gpu(head) if head.info.format == NO_HEADER else head.labelled("gpu")
        found = [name for name in found if _identifies_gpu(head, name)]
        # A wrapper that polls GPUs one by one gets index 0 each time.
        if not head.labelled("host"):
            half = len(head.cells) / 2
            found.sort(key=lambda name: not (head.varies(name) and len(head.texts(name)) > half))
        if head.choices.gpu_count and found and len(set(head.texts(found[0]))) == 1:
            found = []
    if found:
        layout.roles["gpu"] = found[0]
    if "throttle" not in layout.readings[ANY_GPU]:
        layout.throttle_bits = {n: bit for n in head.names if (bit := columns.throttle_bit(n))}


def _identifies_gpu(head: TableHead, name: str) -> bool:
    """Whether a column names GPUs. `index` may count rows, and `gpu` may be utilisation."""
    counts = Counter(head.texts(name))
    if name in head.context.hints.get("late_columns", ()):
        return True  # only its first cell is known
    if not counts:
        return not len(head.cells)
    values = head.values(name)
    if not head.is_numeric(name) or head.unit(name):
        numbered = all(re.search(r"(?i)^gpu-|\d$", text) and " " not in text for text in counts)
        # A recording of a CPU with no RAM zone has only that label.
        is_cpu = name.lower() == "gpu" and "cpu" in map(str.lower, counts)
        return head.unit(name) != "%" and (len(counts) > 1 or numbered or is_cpu)
    if (values % 1).any():
        return False
    if name.lower() in ("index", "idx", "id") and "power.draw" not in " ".join(head.names).lower():
        return len(values) > len(counts) and values.max() < 64
    others = [match.role for match in map(columns.match_reading, head.names) if match]
    if name.lower() != "gpu" or "utilization_pct" in others or head.labelled("host"):
        return True
    rows_each = [count for text, count in counts.items() if text != MARKER_GPU] or [1]
    even = 2 * np.median(rows_each) >= max(rows_each)
    return bool(even and np.quantile(values, 0.9) < 16)


def _find_phases(head: TableHead, layout: TableLayout) -> None:
    if (found := head.chosen("phase")) is None:
        named = head.labelled("marker") + head.labelled("phase")
        found = [name for name in named if not (head.texts(name) and head.is_numeric(name))]
        found += [it for it in head.names if it.lower() == "step" and not head.is_numeric(it)]
        found.sort(key=lambda name: not head.texts(name))
    for name in found:
        if any(names.split_of(text) for text in set(head.texts(name))):
            layout.roles.setdefault("split", name)
    if not found:
        return
    name = found[0]
    only_marks = not layout.readings and not any(map(columns.names_curve, head.names))
    only_marks = only_marks and not {"step", "epoch"} & set(layout.roles)
    if only_marks or (layout.readings and name in head.labelled("marker")):
        layout.roles |= {"marker": name} if layout.time or layout.readings else {}
    elif layout.readings or (head.choices.phase and layout.time):
        layout.roles["phase"] = name
        layout.has_marker_rows = MARKER_GPU in head.texts(layout.roles.get("gpu", ""))


def _find_metrics(head: TableHead, layout: TableLayout, times: tuple[str, ...]) -> None:
    if head.choices.metrics is not None:
        layout.metrics = tuple(
            next((name for name in head.names if name.casefold() == wanted.casefold()), wanted)
            for wanted in head.choices.metrics
        )
    elif "marker" in layout.roles and not layout.readings:
        layout.metrics = ()
    clocks = [name for name in head.names if layout.time and columns.names_time(name)]
    taken = {*times, *clocks, *layout.roles.values(), *layout.reading_names()}
    firsts = {name: head.texts(name)[:5] for name in head.names if layout.is_metric(name)}
    texts = [name for name, first in firsts.items() if first and not any(map(quantity, first))]
    layout.not_metrics = frozenset((*taken, *texts))
    if layout.readings and layout.metrics is None and any(map(layout.is_metric, head.names)):
        _warn_of_unknown_columns(head, layout)


def _warn_of_unknown_columns(head: TableHead, layout: TableLayout) -> None:
    """Beside GPU readings only known metrics are read, so name the other numbers that change."""
    unknown = [
        repr(name)
        for name in head.names
        if layout.may_be_metric(name) and not layout.is_metric(name)
        if not columns.match_reading(name) and not _ABOUT_HARDWARE.search(name)
        if head.is_numeric(name) and head.varies(name)
    ]
    if unknown:
        listed = ", ".join(unknown[:10]) + " and more" * (len(unknown) > 10)
        text = f"These columns were not read: {listed}. To draw them, choose them as metrics."
        head.info.note("warning", text)
