"""The price, grid intensity and PUE. They describe a site, so all its runs share them."""

from contextlib import suppress
from pathlib import Path

from wattline.analysis.energy.cost import Tariff
from wattline.store.documents import read_document, write_document
from wattline.store.errors import DamagedError

_FILE = Path("state", "tariff.json")


def read_tariff(data_dir: Path) -> Tariff:
    with suppress(FileNotFoundError):
        return read_document(data_dir / _FILE, Tariff)
    return Tariff()


def usable_tariff(data_dir: Path) -> Tariff:
    """Return no rates if their file is damaged, which the form that sets them says."""
    with suppress(DamagedError):
        return read_tariff(data_dir)
    return Tariff()


def write_tariff(data_dir: Path, tariff: Tariff) -> None:
    read_tariff(data_dir)  # so that a newer version's file is refused, not replaced
    write_document(data_dir / _FILE, tariff)
