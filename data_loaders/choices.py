"""What a user can say about a file when detection is unsure or wrong."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from wattline.data_loaders.corrections import SETTINGS, PlottedNumber, SeriesCorrection
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.mapping_rules import Mapping
from wattline.data_loaders.time_units import SECONDS_IN

NO_COLUMN = "none"
COLUMN_ROLES = ("time", "power", "memory", "gpu", "phase", "step", "epoch")
UNITS = {
    "time_unit": {unit: SECONDS_IN[unit] for unit in ("s", "ms", "us", "ns", "min", "h")},
    "power_unit": {"W": 1.0, "mW": 1e-3, "uW": 1e-6, "kW": 1e3},
    "memory_unit": {"MiB": 1.0, "GiB": 1024.0, "KiB": 2.0**-10, "B": 2.0**-20},
}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Choices:
    """The user's answers about one file, such as which column is power and in what unit.

    A field left at None is detected. A column set to NO_COLUMN is not read at all.
    """

    time: str | None = None
    power: str | None = None
    memory: str | None = None
    gpu: str | None = None
    phase: str | None = None
    step: str | None = None
    epoch: str | None = None
    metrics: tuple[str, ...] | None = None
    time_unit: str | None = None
    power_unit: str | None = None
    memory_unit: str | None = None
    interval_s: float | None = None  # between one GPU's samples, for a file with no time
    gpu_count: int | None = None  # of GPUs that take turns in a file with no GPU column
    date_order: str | None = None
    pattern: str | None = None  # an RE2 expression whose named groups are read from each line
    mapping: Mapping | None = None  # this file's own, which goes on top of its format's
    plots: tuple[PlottedNumber, ...] | None = None  # format 2's, until they are in `mapping`
    series: tuple[SeriesCorrection, ...] | None = None

    def __post_init__(self) -> None:
        for key, allowed in {**UNITS, "date_order": DATE_ORDERS}.items():
            if getattr(self, key) not in (None, *allowed):
                raise LoadError(f"{key} must be one of {', '.join(allowed)}.")
        if self.interval_s is not None and not 0 < self.interval_s < math.inf:
            raise LoadError("The interval must be a number of seconds above zero.")
        if self.gpu_count is not None and self.gpu_count < 1:
            raise LoadError("The number of GPUs must be at least 1.")

    def for_parsing(self) -> "Choices":
        """Return these choices without those that only say what the extracted numbers mean."""
        return replace(self, mapping=None, plots=None, series=None)

    def to_json(self) -> dict[str, Any]:
        values = asdict(self) | {"mapping": self.mapping}
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Choices":
        known = {field.name for field in fields(cls)}
        if unknown := sorted(set(values) - known):
            known = known - {"mapping", "plots", "series"} | set(SETTINGS)
            raise LoadError(f"Unknown choice {unknown[0]!r}. Use {', '.join(sorted(known))}.")
        metrics = values.get("metrics")
        lists: dict[str, Any] = {
            "metrics": None if metrics is None else tuple(metrics),
            "plots": tuple(PlottedNumber(**it) for it in values.get("plots") or ()) or None,
            "series": tuple(SeriesCorrection(**it) for it in values.get("series") or ()) or None,
        }
        return cls(**values | lists)
