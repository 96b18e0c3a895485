"""The price, grid intensity and PUE. They describe a site, so all its runs share them."""

from pathlib import Path

from wattline.analysis.energy.cost import Tariff
from wattline.store.documents import read_document, write_document
from wattline.store.errors import DamagedError


def _path(data_dir: Path) -> Path:
    return data_dir / "state" / "tariff.json"


def read_tariff(data_dir: Path) -> Tariff:
    try:
        return read_document(_path(data_dir), Tariff)
    except FileNotFoundError:
        return Tariff()


def usable_tariff(data_dir: Path) -> Tariff:
    """Return no rates if their file is damaged, which the form that sets them says."""
    try:
        return read_tariff(data_dir)
    except DamagedError:
        return Tariff()


def write_tariff(data_dir: Path, tariff: Tariff) -> None:
    read_tariff(data_dir)  # so that a newer version's file is refused, not replaced
    write_document(_path(data_dir), tariff)
