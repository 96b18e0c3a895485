"""What a user can correct about a file's series: which exist, and what each one is."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.mapping_rules import DIRECTIONS, check_name

SPLITS = ("train", "eval")
# The keys of `--set`, each with an example of its value.
SETTINGS = {
    "rename": "l_pix:loss",
    "split": "auc:eval",
    "better": "niqe:lower",
    "hide": "lr",
    "main": "eval/auc",
}


@dataclass(frozen=True)
class PlottedNumber:
    """A number that the loader left out, and that the user asked to have drawn."""

    kind: str  # of line, as store/corrections.py describes
    index: int  # among the line's numbers
    name: str

    def __post_init__(self) -> None:
        check_name(self.name)
        if not 0 <= self.index < self.kind.count("#"):
            raise LoadError("That kind of line has no such number.")


@dataclass(frozen=True)
class SeriesCorrection:
    """Changes to the series that `series` selects. A field left at None stays as it was read."""

    series: str  # [train/ or eval/]NAME[/step or /epoch], all as the loader read them
    rename: str | None = None
    split: str | None = None
    better: str | None = None
    hide: bool | None = None
    main: bool | None = None

    def __post_init__(self) -> None:
        if not self.series.strip():
            raise LoadError("Name the series to change.")
        if self.rename is not None:
            check_name(self.rename)
        if self.split not in (None, *SPLITS):
            raise LoadError("A series' split is train or eval.")
        if self.better not in (None, *DIRECTIONS):
            raise LoadError("better must be higher, lower or neither.")

    def selects(self, name: str, split: str, per: str) -> bool:
        forms = (name, f"{split}/{name}", f"{name}/{per}", selector(name, split, per))
        return self.series.casefold() in map(str.casefold, forms)

    @property
    def changes(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {key: value for key, value in values.items() if value is not None}


def selector(name: str, split: str, per: str) -> str:
    """Return the `SeriesCorrection.series` that selects only this series, in all its ranks."""
    return f"{split}/{name}/{per}"


def correction_for(
    corrections: Iterable[SeriesCorrection], name: str, split: str, per: str
) -> SeriesCorrection:
    """Merge all the corrections that select one series. The later ones win."""
    merged = SeriesCorrection(selector(name, split, per))
    for correction in corrections:
        if correction.selects(name, split, per):
            merged = replace(merged, **correction.changes)
    return merged


def parse_correction(key: str, value: str) -> dict[str, Any]:
    """Turn one `--set` of SETTINGS into the fields of a SeriesCorrection."""
    if key in ("hide", "main"):
        return {"series": value.strip(), key: True}
    series, colon, new = value.rpartition(":")
    if not colon:
        raise LoadError(f"Write it as {key}=SERIES:VALUE, such as {key}={SETTINGS[key]}.")
    return {"series": series.strip(), key: new.strip() if key == "rename" else new.strip().lower()}
