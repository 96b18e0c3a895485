"""What a user can correct about a file's series: which exist, and what each one is."""

from dataclasses import dataclass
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

    kind: str  # of line, as store/runs/format_2.py describes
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
        forms = (name, f"{split}/{name}", f"{name}/{per}", f"{split}/{name}/{per}")
        return self.series.casefold() in map(str.casefold, forms)


def parse_correction(key: str, value: str) -> dict[str, Any]:
    """Turn one `--set` of SETTINGS into the fields of a SeriesCorrection."""
    if key in ("hide", "main"):
        return {"series": value.strip(), key: True}
    series, colon, new = value.rpartition(":")
    if not colon:
        raise LoadError(f"Write it as {key}=SERIES:VALUE, such as {key}={SETTINGS[key]}.")
    return {"series": series.strip(), key: new.strip() if key == "rename" else new.strip().lower()}
